/* Loads playwright-hook.cjs into the process in which Playwright downloads a browser.
 *
 * NODE_OPTIONS in the agent's environment would instead load it into every Node.js program.
 */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOOK "/opt/clide/src/clide/agent/packages/scripts/playwright-hook.cjs"

/* glibc passes the program's arguments to a constructor. The script follows Node's options. */
__attribute__((constructor)) static void add_playwright_hook(int argc, char **argv) {
    if (argc < 2 || !strstr(argv[0], "node")) return;
    for (int index = 1; index < argc; index++) {
        const char *name = strrchr(argv[index], '/');
        if (!name || (strcmp(name, "/oopBrowserDownload.js") &&
                      strcmp(name, "/oopDownloadBrowserMain.js") &&
                      strcmp(name, "/oopDownloadMain.js")))
            continue;
        const char *options = getenv("NODE_OPTIONS");
        char *new_options;
        if (asprintf(&new_options, "%s --require " HOOK, options ? options : "") < 0) return;
        setenv("NODE_OPTIONS", new_options, 1);
        free(new_options);
        return;
    }
}
