"""A study's folder, which remembers its split, whether it was explored, and its question."""

from pathlib import Path

from liftproof import stored
from liftproof.errors import InputError, listing
from liftproof.stored import PathLike
from liftproof.study.plan import Plan
from liftproof.study.question import Question
from liftproof.study.results import Study

FORMAT_VERSION = 1
PLAN, STUDY, WHAT_IF_FOLDER = "plan.json", "study.json", "what-if"
_SPLIT_OPTIONS = ("seed", "id", "cluster", "split")
_ADVICE = (
    "Evaluation rows can be tested once: after a second look, the best-looking answer is no longer "
    "certain to hold. Compare questions with explore, which reads training rows only, and certify "
    "one of them on a new experiment. To look without a certificate, use --what-if."
)


def load(folder: PathLike) -> Study | Plan:
    """The study in a folder or file, or its plan if it has only been explored."""
    path = Path(folder)
    found = (load_plan(path) if path.name == PLAN else load_study(path)) or load_plan(path)
    if found is None:
        raise InputError(f"{folder} holds no {STUDY} or {PLAN}. Give the --out folder of a study.")
    return found


def load_study(folder: PathLike) -> Study | None:
    path = Path(folder) if Path(folder).is_file() else Path(folder, STUDY)
    return stored.load(path, "study", FORMAT_VERSION, Study.from_dict) if path.exists() else None


def load_plan(folder: PathLike) -> Plan | None:
    path = Path(folder) if Path(folder).is_file() else Path(folder, PLAN)
    return stored.load(path, "plan", FORMAT_VERSION, Plan.from_dict) if path.exists() else None


def check_open(folder: PathLike, question: Question, what_if: bool) -> bool:
    """Refuse a question that the folder's history rules out. Says whether it was explored."""
    _check_is_folder(folder)
    study, plan = load_study(folder), load_plan(folder)
    if study and not what_if and (changed := study.question.differences(question)):
        raise InputError(
            f"{folder} already holds a study with another {listing(changed)}, and it is never "
            f"overwritten. {_ADVICE}"
        )
    if what_if and plan and not study:
        raise InputError(
            f"{folder} has not been tested yet, and a what-if would use up its evaluation rows. "
            "Try questions with explore, and then certify one."
        )
    if not (what_if or study) and Path(folder, WHAT_IF_FOLDER, STUDY).exists():
        raise InputError(f"A what-if in {folder} has already shown its evaluation rows. {_ADVICE}")
    if plan and not what_if:
        _check_same_split(folder, plan.question, question)
    # Exploring after the test changes nothing about a rerun of it.
    return plan is not None and not (study and study.reused_training)


def save_plan(plan: Plan, folder: PathLike) -> Path:
    _check_is_folder(folder)
    study = load_study(folder)
    for earlier in filter(None, (load_plan(folder), study.plan if study else None)):
        _check_same_split(folder, earlier.question, plan.question)
        if not plan.question.unit and _draws_moved(earlier, plan):
            raise InputError(
                f"{folder} was explored on other rows, or on these in another order, which moves "
                "rows across the split. Use the table as it was, or give an id and a new folder."
            )
    stored.save(Path(folder, PLAN), "plan", FORMAT_VERSION, plan.to_dict())
    return Path(folder)


def save_study(study: Study, folder: PathLike) -> Path:
    from liftproof.report import study_files

    _check_is_folder(folder)
    target = home_of(study, folder)
    if study.what_if:
        check_open(folder, study.question, what_if=True)
    else:
        _check_rerun(study, target)
    files = study_files(study)
    files[STUDY] = stored.dumps(stored.seal("study", FORMAT_VERSION, study.to_dict()))
    stored.write_texts({target / name: text for name, text in files.items()})
    return target


def earlier_confirmations(folder: PathLike) -> list[Study]:
    return list(filter(None, map(load_study, sorted(Path(folder).glob("confirmation-*")))))


def home_of(study: Study, folder: PathLike) -> Path:
    """Second looks and confirmations go in folders of their own, inside the study's."""
    if study.what_if:
        return Path(folder, WHAT_IF_FOLDER)
    return Path(folder, f"confirmation-{study.fingerprint[:8]}" if study.confirmation else "")


def _check_rerun(study: Study, folder: Path) -> None:
    if check_open(folder, study.question, what_if=False) and study.reused_training:
        raise InputError(
            f"{folder} was explored, so only its evaluation rows may be tested, but this study "
            "used all rows. Certify the explored plan, or pass the folder to analyze as out."
        )
    earlier, plan = load_study(folder), load_plan(folder)
    if not earlier:
        if plan and not plan.question.unit and _draws_moved(plan, study.plan):
            raise InputError(
                f"{folder} was explored on other rows, or in another order. Use certify."
            )
        return
    if earlier.fingerprint != study.fingerprint:
        raise InputError(
            f"{folder} already holds a study of other data, and it is never overwritten. To test "
            "its rule on a new experiment use certify; for a new study, choose a new folder."
        )
    if _findings(earlier) != _findings(study):
        raise InputError(
            f"{folder} already holds another answer for these rows, and it is never overwritten. "
            f"The order of the rows, the learner's fit or the release has changed. {_ADVICE}"
        )


def _findings(study: Study) -> list[object]:
    return [(claim.kind, claim.rejected, f"{claim.estimate:.5g}") for claim in study.claims]


def _draws_moved(earlier: Plan, later: Plan) -> bool:
    """The order shows in the sequence of arms, where two questions read the same arms and rows."""
    changed = set(earlier.question.differences(later.question))
    dropping = "drop" in (earlier.question.missing, later.question.missing)
    alike = not changed & {"treatment", "control", *(("outcome", "missing") if dropping else ())}
    return earlier.design.rows != later.design.rows or (
        alike and earlier.order_digest != later.order_digest
    )


def _check_same_split(folder: PathLike, earlier: Question, later: Question) -> None:
    if changed := [name for name in earlier.differences(later) if name in _SPLIT_OPTIONS]:
        raise InputError(
            f"{folder} was explored with another {listing(changed)}. A new split would turn rows "
            "that you have seen into evaluation rows. Keep the options that the folder has."
        )


def _check_is_folder(folder: PathLike) -> None:
    if Path(folder).exists() and not Path(folder).is_dir():
        raise InputError(f"{folder} is a file. Give a folder for the study.")
