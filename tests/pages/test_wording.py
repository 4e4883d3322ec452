"""Pages give the API's advice in the terms of their own forms."""

import ast

from app.drawing.prose import IN_FORMS_TERMS
from tests.support.loans import loans
from tests.support.needs import ROOT


def test_each_reworded_phrase_is_one_that_some_message_still_has():
    files = [*(ROOT / "app").rglob("*.py"), *(ROOT / "models").rglob("*.py")]
    sources = (file.read_text() for file in files if "pages" not in file.parts[-3:])
    nodes = (node for source in sources if "`" in source for node in ast.walk(ast.parse(source)))
    texts = "\n".join(str(node.value) for node in nodes if isinstance(node, ast.Constant))
    assert [phrase for phrase in IN_FORMS_TERMS if phrase not in texts] == []


def test_a_refusal_names_the_control_that_mends_it(api):
    frame = loans(100)[["balance", "default"]]
    address = f"{api.url}/ui/datasets/{api.upload(frame)}"
    reply = api.post(address, data={"name": "amounts", "target": 0}, headers={"Origin": api.url})
    assert reply.status_code == 422
    assert "choose the task “Regression”" in reply.text
