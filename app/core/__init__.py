"""What every part of the service stands on: settings, errors, storage, logs and subprocesses."""
