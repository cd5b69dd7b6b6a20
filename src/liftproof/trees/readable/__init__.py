"""Small trees that a person can steer and read."""
