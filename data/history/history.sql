-- The tables of kvmscope's history, in version 2. A later kvmscope may add tables and columns.
--
-- Times are nanoseconds, and moments are nanoseconds since 1970 by the host's clock. NULL is what the
-- collector could not see. An empty problem or culprit is none. Every table's `interval` is an id of
-- `intervals`, and changes when that is merged into a longer one.

CREATE TABLE intervals (
  id INTEGER PRIMARY KEY,        -- its grain times 2^40, and a serial number; grain 0 is not merged
  start_ns INTEGER NOT NULL,
  end_ns INTEGER NOT NULL,
  watched_ns INTEGER NOT NULL,   -- less than its length if the collector was away for a part of it
  tenure_ns INTEGER NOT NULL,    -- all the time watched up to its end; ages go by this
  zone_s INTEGER NOT NULL,       -- the host's, in seconds east of UTC
  lost_events INTEGER NOT NULL,
  gaps INTEGER NOT NULL
);
CREATE INDEX intervals_by_end ON intervals (end_ns);

-- It has one row, which the latest collector has written.
CREATE TABLE host (name TEXT NOT NULL, arch TEXT NOT NULL, kernel TEXT NOT NULL);

CREATE TABLE vms (
  interval INTEGER NOT NULL,
  vm TEXT NOT NULL,
  pid INTEGER,
  uuid TEXT NOT NULL,
  vcpus INTEGER NOT NULL,        -- that had any time
  watched_ns INTEGER NOT NULL,   -- the time of one vCPU
  unjudged_ns INTEGER NOT NULL,  -- the part of it in intervals whose verdict was unknown
  lost_ns INTEGER NOT NULL,      -- by the worst vCPU of each interval
  stalls INTEGER NOT NULL,       -- of 10 ms or more, whether or not `stalls` has them
  stall_ns INTEGER NOT NULL,
  sees_cpu INTEGER NOT NULL,     -- these three are 0 if some waits for that could not be seen
  sees_disk INTEGER NOT NULL,
  sees_memory INTEGER NOT NULL,
  guest_ns INTEGER NOT NULL,     -- these are the states of all its vCPUs together
  kvm_ns INTEGER NOT NULL,
  vmm_ns INTEGER NOT NULL,
  runqueue_ns INTEGER NOT NULL,
  sleeping_ns INTEGER NOT NULL,
  blocked_ns INTEGER NOT NULL,
  halted_ns INTEGER NOT NULL,
  unknown_ns INTEGER NOT NULL,
  platform TEXT NOT NULL,        -- these three are as in the JSON's `machines`, and not in version 1
  platform_name TEXT NOT NULL,
  project TEXT NOT NULL,
  PRIMARY KEY (interval, vm)
) WITHOUT ROWID;

CREATE TABLE reasons (reason TEXT PRIMARY KEY, meaning TEXT NOT NULL) WITHOUT ROWID;

-- A histogram is a list of unsigned LEB128 numbers: the counts of its buckets, from bucket 0 on. A count
-- of 0 is followed by the number of further empty buckets. A latency of t ns is in bucket t if that is
-- below 32. Otherwise, if t has b bits, it is in bucket 16 * (b - 5) + (t >> (b - 5)).
CREATE TABLE exits (
  interval INTEGER NOT NULL,
  vm TEXT NOT NULL,              -- these two are empty for the exits past the collector's limits
  reason TEXT NOT NULL,
  is_halt INTEGER NOT NULL,      -- 1 for those in which the guest was idle
  count INTEGER NOT NULL,
  timed INTEGER NOT NULL,        -- the other columns are of these
  min_ns INTEGER,
  max_ns INTEGER,
  idle_ns INTEGER NOT NULL,
  squares REAL NOT NULL,         -- the sum of the squares of their lengths
  kernel_ns INTEGER NOT NULL,    -- these four add up to their time
  user_ns INTEGER,
  halted_ns INTEGER,
  runqueue_ns INTEGER,
  histogram BLOB NOT NULL,       -- see above
  PRIMARY KEY (interval, vm, reason, is_halt)
) WITHOUT ROWID;

-- All the lost time, also of a healthy VM.
CREATE TABLE losses (
  interval INTEGER NOT NULL,
  vm TEXT NOT NULL,
  problem TEXT NOT NULL,
  culprit TEXT NOT NULL,         -- only if it took a thousandth of the interval
  ns INTEGER NOT NULL,           -- of all vCPUs together
  worst_ns INTEGER NOT NULL,     -- on the worst vCPU
  slow_ns INTEGER NOT NULL,      -- that a verdict listed among the problems of a slow VM
  PRIMARY KEY (interval, vm, problem, culprit)
) WITHOUT ROWID;

-- Each VM's longest 300 of an interval, and 1,000 of a merged one.
CREATE TABLE stalls (
  interval INTEGER NOT NULL,     -- in which it ended
  vm TEXT NOT NULL,
  vcpu INTEGER NOT NULL,         -- -1 if its number is not known
  start_ns INTEGER NOT NULL,
  ns INTEGER NOT NULL,
  problem TEXT NOT NULL,
  culprit TEXT NOT NULL,
  PRIMARY KEY (interval, vm, vcpu, start_ns)
) WITHOUT ROWID;

-- An episode grows for as long as the VM has the same trouble.
CREATE TABLE episodes (
  interval INTEGER NOT NULL,     -- in which it ended
  vm TEXT NOT NULL,
  vcpu INTEGER NOT NULL,
  start_ns INTEGER NOT NULL,
  end_ns INTEGER NOT NULL,
  standing TEXT NOT NULL,        -- slow, paused, stuck or dead
  problem TEXT NOT NULL,
  culprit TEXT NOT NULL,
  lost_ns INTEGER NOT NULL,      -- 0 if it was stuck or dead
  words TEXT NOT NULL,           -- these two are for people, and of its last interval
  next_step TEXT NOT NULL,
  reports INTEGER NOT NULL       -- the number of intervals in which it was found
);
CREATE INDEX episodes_by_interval ON episodes (interval, vm);
CREATE INDEX episodes_by_end ON episodes (end_ns);

-- A finding grows for as long as it holds in one interval after the other.
CREATE TABLE findings (
  interval INTEGER NOT NULL,     -- the last of those
  vm TEXT NOT NULL,
  kind TEXT NOT NULL,
  severity TEXT NOT NULL,
  start_ns INTEGER NOT NULL,
  end_ns INTEGER NOT NULL,
  message TEXT NOT NULL,         -- these two are of the last
  next_step TEXT NOT NULL
);
CREATE INDEX findings_by_interval ON findings (interval, vm);
CREATE INDEX findings_by_end ON findings (end_ns);

-- What `why` said of a VM in a recording that its trouble had set off.
CREATE TABLE recordings (
  interval INTEGER NOT NULL,     -- the latest when it was judged
  vm TEXT NOT NULL,
  file TEXT NOT NULL,            -- in the folder that is named after the history, with .recordings
  rank INTEGER NOT NULL,         -- 0 is the verdict, and its problems follow
  start_ns INTEGER NOT NULL,
  end_ns INTEGER NOT NULL,
  standing TEXT NOT NULL,
  problem TEXT NOT NULL,
  culprit TEXT NOT NULL,
  lost_ns INTEGER NOT NULL,      -- for the verdict, by the worst vCPU, unless it only stalled
  message TEXT NOT NULL,
  next_step TEXT NOT NULL
);
CREATE INDEX recordings_by_interval ON recordings (interval);

CREATE TABLE marks (
  interval INTEGER NOT NULL,
  time_ns INTEGER NOT NULL,
  text TEXT NOT NULL,
  PRIMARY KEY (interval, time_ns, text)
) WITHOUT ROWID;
