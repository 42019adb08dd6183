"""Free generation: text that holds no answer, such as a baseline's proposals and plans."""

from workers.engine.rationale import Language, Rationale
from workers.engine.records import Request, StopReason


class FreeText(Rationale):
    """Stops at the model's end, at its budget or at the stop text, and is never triggered."""

    def _take(self, piece: str) -> bool:
        stop = self.request.free and self.request.free.stop
        if stop and stop in self._transcript.text[-len(piece) - len(stop) :]:
            self._finish(None)
        return self.done

    def _end(self) -> None:
        self._interrupt("end")

    def _interrupt(self, reason: StopReason) -> None:
        self._stop_reason = reason
        self._finish(None)


def begin(request: Request, language: Language) -> Rationale:
    return (FreeText if request.free else Rationale)(request, language)
