"""Which provisioning model a reservation takes, in either API."""

from slurm_tpu.emulator.cloud.project import Project
from slurm_tpu.emulator.cloud.wire import ApiError


def check_reservation(project: Project, reservation: str, model: str | None) -> None:
    """`reservation` is a name or a link. It is empty, or ends in `-`, if the request names none."""
    name, bound = reservation.rpartition("/")[2], model == "RESERVATION_BOUND"
    calendar = name in project.settings.calendar_reservations
    if bound and name in ("", "-"):
        raise ApiError(400, "Invalid provisioning model: a specific reservation is required.")
    if calendar and not bound:
        raise ApiError(400, f"Invalid provisioning model: reservation '{name}' needs RESERVATION_BOUND.")
    if bound and not calendar and project.settings.only_calendar_is_bound:
        raise ApiError(400, f"Invalid provisioning model: reservation '{name}' is not in calendar mode.")
