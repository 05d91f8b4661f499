/* Decides which side owns a node_modules directory or a Python virtual environment.
 *
 * This prevents accidents and is no security boundary: a direct system call bypasses it.
 * The functions below preserve errno, unless their comment says otherwise.
 */
#pragma once
#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Return true and set errno to EROFS if `path` is part of an environment of the host's. */
bool deny_write(int dir_fd, const char *path);

/* If `final_path` names a file or directory that identifies an environment, tag the inode at
 * `path` as created in the box. The two paths differ only before a rename. */
void tag_as_created(int dir_fd, const char *path, const char *final_path);

/* Return whether `path` is an empty volume, or a directory that exists only to hold such volumes.
 * That is what remains after `rm -rf`, since a mount point cannot be removed. */
bool has_only_empty_volumes(int dir_fd, const char *path);

#pragma GCC visibility pop
