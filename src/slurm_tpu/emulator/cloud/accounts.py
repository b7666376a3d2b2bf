"""The project's number, and what the caller may do in it and with its service accounts."""

from slurm_tpu.emulator.cloud.project import NUMBER, Project
from slurm_tpu.emulator.cloud.wire import ApiError, Call, Handler, Json, sparse

ACT_AS = "iam.serviceAccounts.actAs"
DEFAULT_ACCOUNT = f"{NUMBER}-compute@developer.gserviceaccount.com"


def handlers(project: Project) -> dict[str, Handler]:
    def get(call: Call) -> Json:
        number = {"projectNumber": NUMBER} if call.version == "v1" else {"name": f"projects/{NUMBER}"}
        return {"projectId": project.id, **number}

    def on_account(call: Call) -> Json:
        return {} if call.name in project.settings.forbidden_accounts else on_project(call)

    def on_project(call: Call) -> Json:
        asked = call.body.get("permissions", [])
        return sparse({"permissions": [it for it in asked if it not in project.settings.denied_permissions]})

    return {
        "cloudresourcemanager.projects.get": get,
        "cloudresourcemanager.projects.testIamPermissions": on_project,
        "iam.projects.serviceAccounts.testIamPermissions": on_account,
    }


def check_account(project: Project, email: str) -> None:
    """Whoever creates a VM must be allowed to act as its account."""
    email = DEFAULT_ACCOUNT if email == "default" else email
    if email in project.settings.forbidden_accounts or ACT_AS in project.settings.denied_permissions:
        raise ApiError(403, f"Permission '{ACT_AS}' denied on service account {email}.")
