"""Models whose workers fail on cue. Workers import this module by its name."""

import os
import signal
from pathlib import Path

from zheval.core.requests import Reply
from zheval.models.cluster import worker


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


class OneIsKilled(worker.Recipe):
    """The real model. The first worker to report some replies is killed while it holds more."""

    def load(self, notice):
        real = super().load(notice)
        worker._STEP_SECONDS = 0

        def answer(requests):
            left = len(requests)
            for replies in real(requests):
                yield replies
                left -= len(replies)
                if 0 < left < len(requests):
                    try:
                        Path(self.name).with_name("killed").touch(exist_ok=False)
                    except FileExistsError:
                        continue
                    _die()

        return answer


class AllAreKilled(worker.Recipe):
    """Each worker answers five requests, and is killed."""

    def load(self, notice):
        worker._STEP_SECONDS = 0

        def answer(requests):
            reply = Reply(loglikelihoods=(-1.0, -2.0, -3.0, -4.0), lengths=(1, 1, 1, 1))
            yield dict.fromkeys(range(5), reply)
            _die()

        return answer


class NeedsAnExtra(worker.Recipe):
    def load(self, notice):
        worker.require("a_missing_package", "local")
