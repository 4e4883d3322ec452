"""Writes predictions as JSON."""

from collections.abc import Sequence
from io import BytesIO

from app.core.json_values import encode_json, encode_numbers
from app.scoring.fast_json.templates import RowTemplates
from app.scoring.records import Scored, Version
from models.base.model import Model
from models.core.notice import Notice

#: A reply of up to so many numbers is written whole. A larger one is written in blocks, since a
#: small request may wait for the GIL behind several of them.
WHOLE_NUMBERS, BLOCK_NUMBERS = 2**15, 2**13

_WARNINGS, _PREDICTIONS = b',"warnings":', b',"predictions":['


class ReplyWriter:
    """Fills numbers into templates, which is several times faster than a dict for each row."""

    def __init__(self, version: Version, model: Model) -> None:
        positive = None if model.positive is None else model.classes[model.positive]
        about = {"model": version.model, "version": version.number, "positive_class": positive}
        self._opening = encode_json(about)[:-1] + b',"threshold":'
        self._templates = _templates([encode_json(label) for label in model.classes])
        self._block_rows = max(BLOCK_NUMBERS // (len(model.classes) or 1), 1)

    def write(
        self,
        scored: Scored,
        explanations: list[bytes] | None = None,
        notices: Sequence[Notice] = (),
    ) -> bytes:
        """Each of the `explanations` is a JSON object, whose fields join those of its row."""
        answers, decided, findings = scored.answers, scored.decided, scored.findings
        warnings = b"[]"
        if findings or notices:
            warnings = encode_json([n.to_json() for n in notices] + [f.to_json() for f in findings])
        head = (self._opening, encode_json(scored.threshold), _WARNINGS, warnings, _PREDICTIONS)
        if explanations is None and 0 < answers.size <= WHOLE_NUMBERS:
            return b"".join((*head, self._templates.fill(decided, encode_numbers(answers)), b"]}"))
        # Joining many blocks would hold the GIL for all of them at once, and double the memory.
        reply = BytesIO()
        reply.writelines(head)
        step = self._block_rows if explanations is None else 1
        for start in range(0, len(decided), step):
            numbers = encode_numbers(answers[start : start + step])
            rows = self._templates.fill(decided[start : start + step], numbers)
            if explanations is not None:
                rows = b"%b,%b" % (rows[:-1], explanations[start][1:])
            reply.writelines((b"," if start else b"", rows))
        reply.write(b"]}")
        return reply.getvalue()


def _templates(labels: list[bytes]) -> RowTemplates:
    if not labels:
        return RowTemplates([b'{"value":'], [b"}"])
    openings = [b'{"label":%b,"probabilities":{%b:' % (label, labels[0]) for label in labels]
    return RowTemplates(openings, [*(b",%b:" % label for label in labels[1:]), b"}}"])
