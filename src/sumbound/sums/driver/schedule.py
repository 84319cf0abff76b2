"""Sharing the cores among the methods, by what each has lately done for the interval."""

import bisect
import math
from collections import Counter

from sumbound.sums.driver.task import Task

QUANTUM = 0.05
_FLOOR = 0.12
_WIDEST = 1e4


def _progress(task: Task) -> float:
    """Nats a second by which the task would narrow the interval, if it went on as it lately has."""
    if not task.trace:
        return 0.0
    earlier = bisect.bisect(task.trace, task.used / 3, key=lambda moment: moment.seconds)
    _, old_lower, old_upper = task.trace[earlier - 1] if earlier else (0, -math.inf, math.inf)
    _, lower, upper = task.trace[-1]
    width = min(task.part.width, _WIDEST)
    gain = 0.0
    for old, new, best in (
        (old_lower, lower, task.part.lower.value),
        (-old_upper, -upper, -task.part.upper.value),
    ):
        if new > old:
            gain += max(0.0, min(new - old, width) - (best - new))
    return gain / max(task.used, QUANTUM)


def weigh(tasks: list[Task], lane_seconds_left: float, equal: bool) -> dict[Task, float]:
    """Each task's claim on the time."""
    if equal:
        return dict.fromkeys(tasks, 1.0)
    rates = {task: _progress(task) for task in tasks}
    fastest = max(rates.values(), default=0.0) or 1.0
    weights = {
        task: task.method.share * (_FLOOR if task.trace else 1) + 2 * rates[task] / fastest for task in tasks
    }
    total = sum(weights.values())
    for task in tasks:
        if task.promised < lane_seconds_left:
            weights[task] = 12 * total
        elif task.method.steady:
            weights[task] = 4 * total
    return weights


def assign(weights: dict[Task, float], lanes: int) -> Counter[Task]:
    """The lanes of each task, for the next quantum."""
    given: Counter[Task] = Counter()

    def fill(tasks: list[Task], free: int) -> None:
        while free > 0 and (hungry := [task for task in tasks if given[task] < task.capacity]):
            task = min(hungry, key=lambda task: task.turn + (given[task] + 1) * QUANTUM / weights[task])
            # A method that has named its price brings threads of its own.
            threaded = task.feed is None and task.promised < math.inf
            taken = min(task.budget.jobs, free) if threaded else 1
            given[task] += taken
            free -= taken

    fill([task for task in weights if task.method.steady], lanes // 2)
    fill(list(weights), lanes - given.total())
    return given
