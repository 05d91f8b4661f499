// The JSON that the portal sends; api/openapi.json describes it. Times are Unix seconds.

export type Role = "operator" | "viewer";

/** GET api/session. `login` is true if there is a session to log out of. */
export interface Session {
  user: string;
  role: Role;
  login: boolean;
  expires: number | null;
  csrf: string | null;
  halted: number | null;
}

export interface TerminalInfo {
  id: string;
  name: string;
  owner: string;
  shared: boolean;
  writable: boolean;
}

/** A message on api/terminals/live. */
export interface TerminalList {
  terminals: TerminalInfo[];
}

export interface TerminalSize {
  columns: number;
  rows: number;
}

/** `entry` would allow the traffic. `note` is a caution about it, or says why there is none. */
export interface BlockedItem {
  id: string;
  name: string;
  port: number | null;
  protocol: string;
  method: string | null;
  path: string | null;
  reason: string;
  count: number;
  last_seen: number;
  entry: string | null;
  note: string | null;
  field: string | null;
  request_id: string | null;
}

/** `reason` is the agent's text. */
export interface AccessRequest {
  id: string;
  entry: string;
  reason: string;
  time: number;
  caution: string | null;
}

export interface AllowlistEntry {
  entry: string;
  origin: string;
  expires: number | null;
  revocable: boolean;
}

/** `seconds` includes longer access that `entry` already has. 0 means no expiry. */
export interface AllowPreview {
  entry: string;
  seconds: number;
  is_path_ignored: boolean;
}

/** `caution` names another entry that still allows or denies the same traffic. */
export interface RevokeResult {
  caution: string | null;
}

/** `series` holds the bytes sent and received in each step. */
export interface HostTraffic {
  name: string;
  connections: number;
  sent: number;
  received: number;
  series: number[];
}

/** `key` is the name of the setting, never its value. */
export interface KeyStatus {
  provider: string;
  title: string;
  source: "key" | "own login" | "none";
  key: string | null;
}

export interface ServiceStatus {
  name: string;
  problem: string | null;
}

/** A message on api/panel/live. `problem` says why the last edit of .env was not applied. */
export interface PanelState {
  firewall: boolean;
  problem: string | null;
  restart_needed: string[];
  notes: string[];
  blocked: BlockedItem[];
  requests: AccessRequest[];
  entries: AllowlistEntry[];
  traffic: { start: number; step: number; hosts: HostTraffic[] };
  keys: KeyStatus[];
  services: ServiceStatus[];
  has_relay: boolean;
  now: number;
}

export interface Checkpoint {
  id: number;
  time: number;
  reasons: string[];
  protected: boolean;
  files: number;
  size: number;
  skipped: number;
  lost: number;
}

/** Undoing `paths` to the checkpoint `saved` reverts it. No paths mean the whole project. */
export interface LastUndo {
  checkpoint: number;
  saved: number;
  time: number;
  paths: { path: string; name: string }[];
}

/** `problem` says why the last checkpoint failed. `used` and `bound` are bytes. */
export interface CheckpointListing {
  enabled: boolean;
  problem: string | null;
  damage: string | null;
  last_run_time: number | null;
  used: number;
  bound: number;
  default: number | null;
  checkpoints: Checkpoint[];
  last_undo: LastUndo | null;
}

/** `path` is percent-encoded, and `name` is its display form. */
export interface FileChange {
  path: string;
  name: string;
  change: string;
  kind: string;
  host_runs: string | null;
  patch: string | null;
}

export interface SkippedFile {
  name: string;
  why: string;
  state: string;
  host_runs: string | null;
}

/** An item that the git watch quarantined. `text` is the agent's. */
export interface Finding {
  id: string;
  name: string;
  what: string;
  text: string;
  time: number;
}

/** A changed file that the host may execute. `checkpoint` precedes the change. */
export interface HostFileWarning {
  path: string;
  name: string;
  host_runs: string;
  checkpoint: number | null;
  fingerprint: string;
}

/** `changes` holds at most 200 of the `changed` paths. */
export interface ChangeSet {
  checkpoint: Checkpoint;
  changes: FileChange[];
  changed: number;
  changed_in_git: number;
  skipped: SkippedFile[];
  warnings: HostFileWarning[];
  warning_count: number;
}

/** GET api/project. `problem` says why a field is null. */
export interface ProjectState {
  now: number;
  findings: Finding[];
  listing: CheckpointListing | null;
  since: ChangeSet | null;
  problem: string | null;
}

export interface UnrestoredPath {
  name: string;
  why: string;
}

export interface UndoPreview {
  checkpoint: Checkpoint;
  summary: string[];
  change_count: number;
  process_count: number;
  left: UnrestoredPath[];
  agent_is_running: boolean;
  token: string;
}

/** `saved` is the checkpoint of the state before the undo. */
export interface UndoResult {
  saved: number;
  undone: number;
  left: UnrestoredPath[];
  summary: string[];
}

export interface RelayChannel {
  name: string;
  messages: number;
  last_sender: string | null;
  last_timestamp: string | null;
}

/** `more` counts the characters truncated from `text`. */
export interface RelayMessage {
  seq: number;
  sender: string;
  timestamp: string;
  text: string;
  more: number;
}

/** A message on api/panel/relay. `messages` belong to the channel named by `chosen`. */
export interface RelayState {
  problem: string | null;
  channels: RelayChannel[];
  count: number;
  chosen: string;
  messages: RelayMessage[];
}
