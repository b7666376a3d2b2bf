"""The `gcloud` script that prepares a project for a config."""
