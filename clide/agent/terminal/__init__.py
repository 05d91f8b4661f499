"""The box's end of the web terminal. It runs as the agent's uid; the portal trusts none of it.

    program ─ pty ─ clide-pty ─┬─ ttyd ─ portal ─ browser     (one for each client)
                               └─ tmux pane                   (a copy, to restore the screen)

tmux's control mode would need no `clide-pty`, but in tmux 3.5a it carries a fifth of a pty's rate,
and a client that connects or leaves at the wrong moment can crash the server with every shell.
"""
