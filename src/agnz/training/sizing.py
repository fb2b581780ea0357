"""How many components each class gets."""

from collections.abc import Callable, Mapping

import numpy as np

from agnz.core.errors import AgnzError
from agnz.training.fitting import Problem, fit_by_em

CANDIDATES = (1, 2, 4, 8, 16, 32, 64, 128)
_MOST_ROWS = 100_000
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
                f"the class {name} has more components ({size}) than rows to fit ({count}); lower --components"
            )
    return sizes


def choose_components(problem: Problem, fold: int, seed: int, on_try: Callable[[], object]) -> int:
    """Double the components while that improves the predictions for the rows of `fold`."""
    rng = np.random.default_rng(seed)
    problem = problem.take(rng.random(len(problem.fold)) < _MOST_ROWS / len(problem.fold))
    fitted, held_out = problem.take(problem.fold != fold), problem.take(problem.fold == fold)
    best, best_score, failures = 1, -np.inf, 0
    if not len(held_out.fold) or not fitted.allowed.any(axis=0).all():
        return best
    for components in CANDIDATES:
        if components > 1 and 20 * components > len(fitted.fold):
            break
        sizes = np.minimum(share_out(problem, components), fitted.allowed.sum(axis=0))
        score = held_out.log_score(*fit_by_em(fitted, sizes.tolist(), rng))
        on_try()
        if score > best_score + _WORTHWHILE:
            best, best_score, failures = components, score, 0
        elif components > len(problem.classes) and (failures := failures + 1) == 2:
            break
    return best
