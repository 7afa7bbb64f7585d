"""Carrying out a plan's runs, one after another. One that fails costs only the rows that need it."""

import math
import time
import traceback
from collections.abc import Iterator

from acclimate.comparison.plan import Plan
from acclimate.comparison.request import Request
from acclimate.comparison.runs import Run
from acclimate.config import LAYOUT_KEYS
from acclimate.config.flat import PATH_KEYS
from acclimate.data.messages import count
from acclimate.errors import AcclimateError, Interrupted
from acclimate.hardware import choose_device
from acclimate.job import request as job
from acclimate.job.folder import RunFolder
from acclimate.job.launch import launch
from acclimate.job.supply import TRANSLATING_SHARE, source_to_translate
from acclimate.terminal import notify
from acclimate.training.checkpoints import Checkpoints
from acclimate.translation.record import TranslationSummary
from acclimate.translation.run import translate_sets

# For saving the run in hand, the tables and the plot.
_CLOSING_SECONDS = 5


class Training:
    """`failures` has the message of each run that failed, by its name. The next command tries them again."""

    def __init__(self, request: Request, plan: Plan) -> None:
        self.failures: dict[str, str] = {}
        self.ran_out_of_time = False
        self._request, self._intervals, self._runs = request, plan.intervals(), plan.runs()
        self._translations: dict[str, TranslationSummary] = {}
        self._stop_at = request.started + 60 * (request.minutes or math.inf) - _CLOSING_SECONDS

    def carry_out(self) -> Iterator[Run]:
        """Gives each run once it has ended, and stops when `--minutes` are up."""
        left = [(run, title) for run, title in self._runs.values() if not self._folder(run).is_finished()]
        notify(f"The comparison has {count(len(self._runs), 'distinct run')}, of which {len(left):,} are left to do.")
        for number, (run, title) in enumerate(left, 1):
            if time.monotonic() >= self._stop_at:
                self.ran_out_of_time = True
                return
            if any(start.name in self.failures for start in run.starts.values()):
                continue
            notify(f"\nRun {number} of {len(left)}: {title}, {count(run.steps, 'step')}, in {self._folder(run).path}")
            try:
                self._launch(run)
            except Interrupted:
                if time.monotonic() < self._stop_at:
                    raise
                self.ran_out_of_time = True
            except Exception as error:
                is_explained = isinstance(error, AcclimateError | OSError)
                self.failures[run.name] = str(error) if is_explained else repr(error)
                notify(f"The run failed: {error if is_explained else traceback.format_exc()}")
            yield run

    def _folder(self, run: Run) -> RunFolder:
        return RunFolder(self._request.folder.runs / run.name)

    def _launch(self, run: Run) -> None:
        folder = self._folder(run)
        checkpoints = Checkpoints(folder.checkpoints)
        given = run.settings | {"evaluate_every": self._intervals.get(run.name)}
        given |= {key: str(self._folder(start).source_only) for key, start in run.starts.items()}
        if run.translation:
            copies = self._translate(run, run.translation)
            missing = [domain for domain in run.config.translated_domains if not given[f"translation.{domain}"]]
            given |= {f"translation.{domain}": str(getattr(copies, domain)) for domain in missing}
        if resume := bool(checkpoints.all_files()):  # The run's name vouches for the rest, even if files have moved.
            given = {key: value for key, value in given.items() if key in {*LAYOUT_KEYS, *PATH_KEYS}}
        launch(
            job.Request(
                given,
                folder.path,
                resume=resume,
                overwrite=not resume,
                started=time.monotonic(),
                scores_start=False,
                stop_at=self._stop_at,
                illustrated=False,
            )
        )
        for file in checkpoints.all_files():
            file.unlink()

    def _translate(self, run: Run, name: str) -> TranslationSummary:
        if name not in self._translations:
            config, target, minutes = run.config, run.inputs.data.target, self._request.minutes
            assert target is not None
            sharing = len({other.translation for other, _ in self._runs.values()} - {None})
            self._translations[name] = translate_sets(
                source_to_translate(config, run.inputs.data),
                target,
                self._request.folder.translations / name,
                steps=config.translation.steps,
                seconds=minutes and min(TRANSLATING_SHARE * 60 * minutes / sharing, self._stop_at - time.monotonic()),
                seed=0,
                fid_network=config.translation.fid_network,
                device=choose_device(config.device),
            )
            notify(self._translations[name].text())
        return self._translations[name]
