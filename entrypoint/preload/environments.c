#define _GNU_SOURCE
#include "environments.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#ifndef WORKSPACE
#define WORKSPACE "/workspace/"
#endif
/* Equal to VOLUME_OWNER_UID in entrypoint/provision/dependencies.py. */
#define VOLUME_OWNER_UID 499
/* This and NODE_STATE_FILES are repeated in clide/host/cli/startup/dependency_scan.py. */
#define TAG_ATTRIBUTE "user.clide.box"
/* Equal to WRITABLE_TARGETS in clide/runtime/paths.py. Each line ends with a slash. */
#define MOUNT_LIST_PATH "/run/clide/writable-targets"
#define MOUNT_LIST_SIZE 16384
#define GIT_CACHE_SIZE 256
#define MAX_REMNANT_DEPTH 8

/* What npm, pnpm, Yarn 1 and later Yarn versions write at the end of an installation. */
static const char *const NODE_STATE_FILES[] = {
    ".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", NULL};
/* Tools write these while they only use an environment, and regenerate them when missing. */
static const char *const CACHE_NAMES[] = {
    "__pycache__", ".cache", ".tmp", ".vite", ".vite-temp", ".vitest", NULL};
static const char *const LINK_NAMES[] = {"node_modules", ".venv", "venv", NULL};

/* Prints a byte if git tracks a file in directory $1, or if $2 is set and git ignores its parent,
 * which makes it build output such as .next/standalone/node_modules. */
static const char GIT_SCRIPT[] =
    "exec 3>&1 >/dev/null 2>&1; git='git -c safe.directory=* -c core.fsmonitor=false'; set -f;"
    "cd \"$1\" && { $git ls-files --error-unmatch . ||"
    " { [ \"$2\" ] && cd .. && [ ! -e .git ] && $git check-ignore \"$PWD\"; }; } && echo >&3";

enum owner { OWNER_UNKNOWN, OWNER_BOX, OWNER_HOST };

static bool is_listed(const char *name, size_t length, const char *const *names) {
    for (; *names; names++)
        if (strlen(*names) == length && !memcmp(*names, name, length)) return true;
    return false;
}

static bool ends_with_components(const char *path, const char *suffix) {
    size_t length = strlen(path), suffix_length = strlen(suffix);
    while (length && path[length - 1] == '/') length--;
    if (length < suffix_length) return false;
    const char *start = path + length - suffix_length;
    return !memcmp(start, suffix, suffix_length) && (start == path || start[-1] == '/');
}

/* Return the length of the workspace or writable mount that `path` starts with, or 0. */
static size_t get_root_length(const char *path) {
    /* Threads that race here write the same bytes. */
    static char list[MOUNT_LIST_SIZE];
    static _Atomic bool is_loaded;
    if (!strncmp(path, WORKSPACE, strlen(WORKSPACE))) return strlen(WORKSPACE);
    if (!is_loaded) {
        int fd = openat(AT_FDCWD, MOUNT_LIST_PATH, O_RDONLY | O_CLOEXEC);
        is_loaded = fd < 0 ? errno == ENOENT : read(fd, list, sizeof list - 1) >= 0;
        if (fd >= 0) close(fd);
        if (!is_loaded) return 0;
    }
    for (const char *line = list, *end; (end = strchr(line, '\n')); line = end + 1)
        if (!strncmp(path, line, end - line)) return end - line;
    return 0;
}

/* Write the absolute path with every symlink resolved but the last component. Return false if
 * that fails or the path is outside the workspace and the writable mounts. */
static bool resolve_in_workspace(int dir_fd, const char *path, char resolved[PATH_MAX]) {
    size_t end = path ? strlen(path) : 0;
    if (!end || end >= PATH_MAX || !strncmp(path, "/dev/", 5)) return false;
    while (end > 1 && path[end - 1] == '/') end--;
    size_t start = end;
    while (start && path[start - 1] != '/') start--;
    memcpy(resolved, path, start);
    resolved[start] = '\0';

    int parent_fd = openat(dir_fd, start ? resolved : ".", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (parent_fd < 0) return false;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", parent_fd);
    ssize_t length = readlink(link, resolved, PATH_MAX);
    close(parent_fd);
    if (length < 0 || length + 1 + end - start >= PATH_MAX) return false;
    resolved[length++] = '/';
    memcpy(resolved + length, path + start, end - start);
    resolved[length + end - start] = '\0';
    return get_root_length(resolved);
}

/* A file system with no extended attributes cannot record an owner, so it stays writable. */
static enum owner read_tag(const char *path) {
    if (lgetxattr(path, TAG_ATTRIBUTE, NULL, 0) >= 0 || errno == ENOTSUP) return OWNER_BOX;
    return errno == ENODATA ? OWNER_HOST : OWNER_UNKNOWN;
}

static void write_tag(const char *path) { lsetxattr(path, TAG_ATTRIBUTE, "1", 1, 0); }

static enum owner get_file_owner(const char *directory, const char *name) {
    char path[PATH_MAX];
    struct stat status;
    if (snprintf(path, sizeof path, "%s/%s", directory, name) >= PATH_MAX) return OWNER_UNKNOWN;
    /* A file is empty between its creation and its tagging, possibly by another thread. */
    if (lstat(path, &status) || !S_ISREG(status.st_mode) || !status.st_size) return OWNER_UNKNOWN;
    return read_tag(path);
}

typedef bool entry_predicate(int dir_fd, const char *name, int depth);

/* Return whether an entry of directory `path` satisfies `predicate`. This allocates no memory,
 * since a program may call the wrapped functions from a signal handler or from its allocator. */
static bool has_entry(int dir_fd, const char *path, entry_predicate *predicate, int depth) {
    int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) return false;
    _Alignas(struct dirent64) char buffer[512];
    bool has_match = false;
    for (ssize_t size; !has_match && (size = getdents64(fd, buffer, sizeof buffer)) > 0;) {
        for (ssize_t offset = 0; !has_match && offset < size;) {
            const struct dirent64 *entry = (const struct dirent64 *)(buffer + offset);
            const char *name = entry->d_name;
            has_match = strcmp(name, ".") && strcmp(name, "..") && predicate(fd, name, depth + 1);
            offset += entry->d_reclen;
        }
    }
    close(fd);
    return has_match;
}

static bool is_not_cache(int dir_fd, const char *name, int depth) {
    return !is_listed(name, strlen(name), CACHE_NAMES);
}

/* The result comes through a pipe, since the calling program may reap the child itself. */
static bool run_git_script(const char *directory, bool may_be_build_output) {
    char *flag = may_be_build_output ? "1" : "";
    char *argv[] = {"sh", "-c", (char *)GIT_SCRIPT, "sh", (char *)directory, flag, NULL};
    char *environment[] = {"PATH=/usr/bin:/bin", NULL};
    int pipe_fds[2];
    if (pipe2(pipe_fds, O_CLOEXEC)) return false;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, pipe_fds[1], STDOUT_FILENO);
    pid_t pid;
    int spawn_error = posix_spawn(&pid, "/bin/sh", &actions, NULL, argv, environment);
    posix_spawn_file_actions_destroy(&actions);
    close(pipe_fds[1]);
    char byte;
    bool has_output = TEMP_FAILURE_RETRY(read(pipe_fds[0], &byte, 1)) == 1;
    close(pipe_fds[0]);
    if (!spawn_error) TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return has_output;
}

static bool is_source_or_build_output(const char *directory, bool may_be_build_output) {
    /* Each slot holds an inode number, shifted left, and the result in its lowest bit. */
    static _Atomic ino_t cache[GIT_CACHE_SIZE];
    struct stat status;
    if (lstat(directory, &status)) return false;
    _Atomic ino_t *slot = &cache[status.st_ino % GIT_CACHE_SIZE];
    ino_t cached = *slot;
    if (cached >> 1 != status.st_ino)
        *slot = cached = status.st_ino << 1 | run_git_script(directory, may_be_build_output);
    return cached & 1;
}

static bool is_host_node_modules(const char *directory) {
    /* The state file decides first, since `npm ci` on the host keeps the directory's inode. */
    for (const char *const *name = NODE_STATE_FILES; *name; name++) {
        enum owner owner = get_file_owner(directory, *name);
        if (owner == OWNER_BOX) return false;
        if (owner == OWNER_HOST) return !is_source_or_build_output(directory, false);
    }
    if (read_tag(directory) != OWNER_HOST) return false;
    if (!has_entry(AT_FDCWD, directory, is_not_cache, 0)) write_tag(directory);
    return read_tag(directory) == OWNER_HOST && !is_source_or_build_output(directory, true);
}

/* Such a link points to an environment elsewhere on the host. Tools would replace it. */
static bool is_link_to_host(const char *path) {
    char target[sizeof WORKSPACE] = "";
    return readlink(path, target, sizeof target - 1) > 0 && target[0] == '/' &&
           strcmp(target, WORKSPACE) && access(path, F_OK);
}

static bool is_shared_directory(const char *path) {
    struct stat status;
    return !lstat(path, &status) && S_ISDIR(status.st_mode) && status.st_uid != VOLUME_OWNER_UID;
}

/* If `path` is part of an environment of the host's, truncate it to that environment. */
static bool find_host_environment(char *path) {
    char *relative_path = path + get_root_length(path);
    for (char *name = relative_path, *end;; name = end + 1) {
        end = strchrnul(name, '/');
        if (is_listed(name, end - name, CACHE_NAMES)) return false;
        if (!*end) break;
    }
    for (char *name = relative_path, *end;; name = end + 1) {
        end = strchrnul(name, '/');
        bool is_last = !*end;
        *end = '\0';
        if (!strcmp(name, ".git")) return false;
        if (is_last && is_listed(name, end - name, LINK_NAMES) && is_link_to_host(path))
            return true;
        if (!strcmp(name, "node_modules"))
            return is_shared_directory(path) && is_host_node_modules(path);
        enum owner owner = get_file_owner(path, "pyvenv.cfg");
        if (owner == OWNER_BOX || (owner == OWNER_HOST && !is_shared_directory(path))) return false;
        if (owner == OWNER_HOST && !is_source_or_build_output(path, false)) return true;
        if (is_last) return false;
        *end = '/';
    }
}

bool deny_write(int dir_fd, const char *path) {
    static _Atomic bool has_reported;
    int saved_errno = errno;
    char resolved[PATH_MAX];
    bool is_denied =
        resolve_in_workspace(dir_fd, path, resolved) && find_host_environment(resolved);
    if (is_denied && !has_reported) {
        has_reported = true;
        dprintf(STDERR_FILENO,
                "clide: %s was installed on the host, so it is read-only in the box."
                " Run `clide up` on the host to give the box its own.\n",
                resolved);
    }
    errno = is_denied ? EROFS : saved_errno;
    return is_denied;
}

static bool identifies_environment(const char *path) {
    /* These also match temporary files, which some tools rename by a direct system call. */
    if (strstr(path, "node_modules/.tmp")) return true;
    for (const char *const *name = NODE_STATE_FILES; *name; name++)
        if (strstr(path, *name)) return true;
    return ends_with_components(path, "pyvenv.cfg") || ends_with_components(path, "node_modules");
}

void tag_as_created(int dir_fd, const char *path, const char *final_path) {
    int saved_errno = errno;
    char resolved[PATH_MAX];
    if (final_path && identifies_environment(final_path) &&
        resolve_in_workspace(dir_fd, path, resolved))
        write_tag(resolved);
    errno = saved_errno;
}

static bool is_any_entry(int dir_fd, const char *name, int depth) { return true; }

static bool is_not_mount_remnant(int dir_fd, const char *name, int depth) {
    struct stat status;
    if (depth > MAX_REMNANT_DEPTH || fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) ||
        !S_ISDIR(status.st_mode))
        return true;
    if (status.st_uid == VOLUME_OWNER_UID) return has_entry(dir_fd, name, is_any_entry, depth);
    return has_entry(dir_fd, name, is_not_mount_remnant, depth) ||
           !has_entry(dir_fd, name, is_any_entry, depth);
}

bool has_only_empty_volumes(int dir_fd, const char *path) {
    int saved_errno = errno;
    bool result = !is_not_mount_remnant(dir_fd, path, 0);
    errno = saved_errno;
    return result;
}
