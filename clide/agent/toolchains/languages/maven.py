"""Reads Maven's version."""

from functools import partial

from clide.agent.toolchains.jvm_wrappers import read_tool_requirement

read_requirement = partial(read_tool_requirement, "maven")
