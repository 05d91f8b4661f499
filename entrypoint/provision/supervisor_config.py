"""Renders supervisord's configuration from the service declarations."""

from collections.abc import Collection

from clide.runtime import inherited, on_demand, paths
from entrypoint.common.listeners import Feature
from entrypoint.provision.service_spec import select_enabled_services
from entrypoint.provision.services import SERVICES_BY_NAME, WATCHDOG, WEB_SERVICES
from firewall.common.templating import render_template


def render_supervisor_config(open_names: Collection[str], features: Collection[Feature]) -> str:
    enabled_services = select_enabled_services(SERVICES_BY_NAME.values(), features)
    probed_names = [service.name for service in enabled_services if service.probe]
    watchdog = WATCHDOG._replace(command=" ".join([WATCHDOG.command, *probed_names]))
    return render_template(
        "entrypoint",
        "supervisord.conf.j2",
        services=[
            watchdog if service is WATCHDOG else service
            for service in select_enabled_services(WEB_SERVICES, features)
        ],
        open_names=list(open_names),
        paths=paths,
        descriptors_variable=inherited.NAMES_VARIABLE,
        on_demand_variable=on_demand.ACTIVATION_VARIABLE,
    )
