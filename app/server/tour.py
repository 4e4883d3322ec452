"""How the OpenAPI document leads a newcomer: its sections in order, and what feeds what."""

DESCRIPTION = """Turns a labelled table into a served classifier.

The examples are filled in, and work from top to bottom on an empty database. For a first model,
press **Execute** on these three:

1. [Train](#/Training/train_model) `breast-cancer` on a built-in dataset.
2. [Predict](#/Predicting/predict) whether a tumour is malignant.
3. [Read the ROC report](#/Reports/get_report), or see it drawn on the [report pages](./).

If the server has keys, press **Authorize** first."""

#: Deleting comes last, so that each example finds what the ones above it made.
CLEAN_UP = "Clean up"

SECTIONS = {
    "Datasets": "Upload a table, or skip ahead and train on a built-in example.",
    "Training": "Fit a new version of a model. There is an example of each algorithm.",
    "Predicting": "Class probabilities for new rows.",
    "Reports": "How well a version does, and what it learned.",
    "Registry": "Models, their versions, and the aliases that say which one is served.",
    "Evaluations": "Compare versions on new data, and watch for drift.",
    "Batches": "Score a dataset of any size.",
    "Monitoring": "Drift in live traffic; and with a log and outcomes, how right the answers were.",
    "Import and export": "Serve a model that was fitted elsewhere, or take one away as a file.",
    "Jobs": "Follow the work that training, evaluations and batches start.",
    "Open Inference Protocol": "For clients of KServe, Triton and MLServer.",
    "Operations": "Probes and metrics.",
    CLEAN_UP: "Delete what the examples above made. This cannot be undone.",
}

#: Swagger UI orders a section by path. These go first, in this order: parts are deleted first.
FIRST_IN_SECTION = [
    *("list_models", "get_model", "set_gate", "get_gate", "get_verdict"),
    *("set_logging", "add_outcomes"),
    *("delete_logging", "delete_gate", "delete_alias", "delete_version"),
]

#: For each operation that makes something: those that take its reply's `id`, and under what name.
TAKERS_OF_ID = {
    "upload_dataset": dict.fromkeys(
        ("get_dataset", "get_dataset_rows", "delete_dataset"), "dataset_id"
    ),
    "train_model": dict.fromkeys(("get_job", "cancel_job", "delete_job"), "job_id"),
    "create_evaluation": {"get_evaluation": "id", "delete_evaluation": "id", "get_job": "job_id"},
    "start_batch": {
        **dict.fromkeys(("get_batch", "download_batch", "delete_batch"), "id"),
        "get_job": "job_id",
    },
}
