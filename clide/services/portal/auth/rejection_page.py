"""The page that a browser shows when its login is cancelled or rejected."""

from html import escape

# Self-contained, because static/ needs a session. The colors are those of themes.css.
# After two cancelled prompts, Firefox shows no other until the user reloads.
_TEMPLATE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="dark light">
<title>clide</title>
<style>
  body {{ display: grid; place-content: center; justify-items: center; min-height: 100dvh;
    margin: 0; padding: 0 24px; text-align: center; font: 14px / 1.45 system-ui, sans-serif;
    background: light-dark(#fff, #14161b); color: light-dark(#1d222c, #dfe3ea) }}
  h1 {{ margin: 0; font-size: 20px; font-weight: 600 }}
  p {{ margin: 6px 0 18px; text-wrap: balance; color: light-dark(#565f70, #9aa3b5) }}
  a + p {{ margin-top: 18px }}
  a {{ padding: 12px 24px; border-radius: 6px; font-weight: 600; text-decoration: none;
    background: light-dark(#1d5bc7, #8ab4f8); color: light-dark(#fff, #14161b) }}
</style>
<h1>Not logged in</h1>
<p>{message}</p>
<a href="">Log in</a>
<p><small>If the browser does not ask for a password, reload this page.</small></p>
"""


def render_rejection_page(message: str) -> str:
    return _TEMPLATE.format(message=escape(message))
