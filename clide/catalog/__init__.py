"""Static data for agents, providers, presets and chat platforms."""
