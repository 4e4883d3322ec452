"""Turns off the shortcut that SHORTCUT_OFF names, in every process of a server."""

import os


def plain_reply(self, scored, explanations=None, notices=()):
    from app.core.json_values import encode_json

    labels = self.labels
    predictions = [
        {"label": labels[decided], "probabilities": dict(zip(labels, row, strict=True))}
        for decided, row in zip(scored.decided.tolist(), scored.answers.tolist(), strict=True)
    ]
    return encode_json({"threshold": scored.threshold, "warnings": [], "predictions": predictions})


match os.environ.get("SHORTCUT_OFF"):
    case "Packed numbers":
        from app.datasets import parts

        parts.pack = lambda *_: ()
    case "Reply templates":
        from app.scoring.json_writer import ReplyWriter

        ReplyWriter.__init__ = lambda self, _, model: setattr(self, "labels", model.classes)
        ReplyWriter.write = plain_reply
    case "JSON scanner":
        from app.prediction import body

        body._plain = lambda *_: None
