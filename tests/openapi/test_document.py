import re

import pytest

from models.catalog import FAMILIES
from tests.support.server import checked


@pytest.fixture(scope="module")
def document(api):
    return checked(api.get(f"{api.url}/openapi.json"))


@pytest.fixture(scope="module")
def operations(document):
    """In the order that Swagger UI shows them."""
    sections = [tag["name"] for tag in document["tags"]]
    found = [
        operation | {"method": method, "path": path}
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    ]
    return sorted(found, key=lambda each: (sections.index(each["tags"][0]), each["x-position"]))


def bodies(operation):
    if "requestBody" not in operation:
        return [None]
    content = operation["requestBody"]["content"]["application/json"]
    named = [example["value"] for example in content.get("examples", {}).values()]
    return named or [content["example"]]


def send(api, operation, body, linked):
    given = {"path": {}, "query": {}}
    for parameter in operation.get("parameters", ()):
        if "example" in parameter:
            given[parameter["in"]][parameter["name"]] = parameter["example"]
    path = operation["path"].format(**given["path"] | linked)
    if body and "dataset" in body and body["dataset"] != "example-breast-cancer":
        path = path.replace("breast-cancer", body["dataset"])  # As those examples advise.
    return api.request(operation["method"], api.url + path, params=given["query"], json=body)


def test_every_example_works_from_top_to_bottom(api, operations):
    linked = {operation["operationId"]: {} for operation in operations}
    for operation in operations:
        name = operation["operationId"]
        for body in bodies(operation):
            response = send(api, operation, body, linked[name])
            if name == "cancel_job":
                assert response.json()["code"] == "job_ended"
                continue
            assert response.status_code in (200, 201, 204), (name, body, response.text)
            documented = operation["responses"][str(response.status_code)]
            for link in documented.get("links", {}).values():
                ids = dict.fromkeys(link["parameters"], response.json()["id"])
                linked[link["operationId"]] = ids
    assert api.get("/models/breast-cancer").status_code == 404


def test_each_algorithm_has_typed_options_and_an_example(document):
    schemas = document["components"]["schemas"]
    training = document["paths"]["/api/v1/models/{name}/versions"]["post"]
    assert {body["algorithm"]["name"] for body in bodies(training) if "algorithm" in body} == {
        *FAMILIES
    }
    mapping = schemas["TrainingRequest"]["properties"]["algorithm"]["discriminator"]["mapping"]
    assert mapping.keys() == FAMILIES.keys()
    for reference in mapping.values():
        schema = schemas[reference.split("/")[-1]]
        assert schema["additionalProperties"] is False
        for name, option in schema["properties"].items():
            assert option.keys() & {"type", "anyOf", "oneOf"}, (reference, name)
            assert name == "name" or option.get("description"), (reference, name)


def test_names_are_readable(document, operations):
    ids = [operation["operationId"] for operation in operations]
    assert len(set(ids)) == len(ids)
    assert [name for name in ids if not re.fullmatch(r"[a-z]+(_[a-z]+){0,3}", name)] == []
    assert [name for name in document["components"]["schemas"] if "__" in name] == []
