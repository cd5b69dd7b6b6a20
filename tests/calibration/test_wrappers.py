import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from liftproof import InputError
from liftproof import calibration as cal


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([cal.CalibratedClassifier()])
def test_estimator_checks(estimator, check):
    check(estimator)


def test_classifier_in_a_search(data):
    labels = np.array(["good", "late"])[data.y]
    X = pd.DataFrame(data.X, columns=list("abc"))
    step = cal.CalibratedClassifier(LinearSVC(), calibrator=cal.BetaCalibrator(), cv=KFold(3))
    grid = {"calibratedclassifier__calibrator__variant": ["abm", "ab"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), step), grid, cv=2).fit(X, labels)
    assert search.predict_proba(X)[:, 1].mean() == pytest.approx(data.y.mean(), abs=0.01)
    assert set(search.predict(X)) == {"good", "late"}


def test_prefit_classifier_drops_rows_without_weight(data):
    w = (np.arange(len(data.y)) % 3).astype(float)
    fitted = cal.CalibratedClassifier(data.model, cv="prefit").fit(data.X, data.y, w)
    s = data.model.predict_proba(data.X)
    expected = cal.BetaCalibrator().fit(s[w > 0], data.y[w > 0], w[w > 0]).transform(s)
    loaded = cal.from_json(fitted.to_json(), data.model)
    assert loaded.predict_proba(data.X)[:, 1] == pytest.approx(expected)


def test_cv_flow_calibrates_out_of_fold_scores(data):
    model = KNeighborsClassifier(20)
    fitted = cal.CalibratedModel(model, flow="cv").fit(data.X, data.y)
    folds = StratifiedKFold(5, shuffle=True, random_state=42)
    s = cross_val_predict(model, data.X, data.y, cv=folds, method="predict_proba")
    assert fitted.calibrator_.fingerprint() == cal.BetaCalibrator().fit(s, data.y).fingerprint()
    with pytest.warns(UserWarning, match="takes no weights"):
        clone(fitted).fit(data.X, data.y, np.ones(len(data.y)))


def test_offsets_follow_the_model(data):
    fitted = cal.CalibratedModel(data.model).fit(data.X, data.y)
    before = fitted.fingerprint()
    assert fitted.offset_to(target_mean=0.05).predict_proba(data.X).mean() == pytest.approx(0.05)
    assert fitted.fingerprint() != before
    loaded = cal.CalibratedModel.from_json(fitted.to_json(), data.model)
    assert loaded.offset_to(0.2, X=data.X).predict_proba(data.X).mean() == pytest.approx(0.2)
    with pytest.raises(InputError, match="Pass the model again"):
        cal.from_json(fitted.to_json()).predict_proba(data.X)
    with pytest.raises(InputError, match="not 0 and 1"):
        cal.CalibratedModel(LogisticRegression().fit(data.X, data.y + 1)).fit(data.X, data.y)


def test_rating_scale_in_points(data):
    card = cal.calibrate_scorecard(data.Scorecard(data.model), data.X, data.y)
    grades = {"A": (0, 0.1), "B": (0.1, 0.4), "C": (0.4, 1)}
    points, risk = card.score(data.X), card.predict_proba(data.X)
    for grade, (low, high) in card.masterscale(grades).items():
        lo, hi = grades[grade]
        assert (((low <= points) & (points <= high)) == ((lo <= risk) & (risk <= hi))).all()
    with pytest.raises(InputError, match="table differs"):
        cal.from_json(card.to_json(), data.Scorecard(LogisticRegression().fit(data.X, data.y)))
    with pytest.warns(UserWarning, match="rounded"):
        rounded = cal.calibrate_scorecard(data.Scorecard(data.model, True), data.X, data.y)
    with pytest.raises(InputError, match="rounded"):
        rounded.masterscale(grades)
