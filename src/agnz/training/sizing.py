"""How many components each class gets."""

from collections.abc import Callable, Mapping

import numpy as np

from agnz.core.errors import AgnzError
from agnz.training.fitting import Problem, fit_by_em

MOST_TRIES = 4
_MOST_ROWS, _MOST_COMPONENTS, _ROWS_PER_COMPONENT = 100_000, 160, 30
# A doubling must gain this much in ln p(redshift, class | photometry) for each row.
_WORTHWHILE = 0.005


def share_out(problem: Problem, components: int | Mapping[str, int]) -> list[int]:
    """The components of each class. A total is shared by the square root of the classes' sizes."""
    rows = problem.allowed.sum(axis=0)
    if isinstance(components, Mapping):
        given = {name.lower(): size for name, size in components.items()}
        if given.keys() != set(problem.classes):
            raise AgnzError(
                f"components must name each of {', '.join(problem.classes)}, not {', '.join(given)}"
            )
        sizes = [given[name] for name in problem.classes]
    else:
        roots = np.sqrt((problem.allowed / problem.allowed.sum(axis=1, keepdims=True)).sum(axis=0))
        sizes = np.maximum(np.rint(components * roots / roots.sum()), 1).astype(int).tolist()
    for name, size, count in zip(problem.classes, sizes, rows, strict=True):
        if size > count:
            raise AgnzError(
                f"the class {name} has more components ({size}) than rows to fit ({count}); "
                "lower --components"
            )
    return sizes


def choose_components(problem: Problem, fold: int, seed: int, on_try: Callable[[], object]) -> int:
    """Double the components while that improves the predictions for the rows of `fold`."""
    rng = np.random.default_rng(seed)
    problem = problem.take(rng.random(len(problem.fold)) < _MOST_ROWS / len(problem.fold))
    fitted, held_out = problem.take(problem.fold != fold), problem.take(problem.fold == fold)
    # A few held-out rows often favour too few components, which costs far more than a few too many.
    fewest = round(0.8 * len(problem.fold) ** (1 / 3))
    best, best_score = fewest, -np.inf
    if not len(held_out.fold) or not fitted.allowed.any(axis=0).all():
        return best
    for components in (fewest << doublings for doublings in range(MOST_TRIES)):
        if _ROWS_PER_COMPONENT * components > len(fitted.fold) or components > _MOST_COMPONENTS:
            break
        score = held_out.log_score(*fit_by_em(fitted, share_out(fitted, components), rng))
        on_try()
        if score < best_score + _WORTHWHILE:
            break
        best, best_score = components, score
    return best
