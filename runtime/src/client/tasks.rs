//! Tells from /proc whether a server waits for more input. A task is a thread of one of the run's processes.

use crate::channel::progress;
use crate::link::refuse;
use crate::port::Port;
use crate::raw_calls::{self, Descriptor};
use alloc::{ffi::CString, format, string::String, vec::Vec};
use core::sync::atomic::Ordering::Relaxed;
use libc::pid_t;
use wayfuzz_protocol::channel::cause;
use wayfuzz_protocol::system_calls::INPUT_CALLS;

/// The system calls in which a task waits for input if it reads a socket.
const READING_CALLS: [i64; 2] = [libc::SYS_read, libc::SYS_readv];
const SLEEPING_CALLS: [i64; 2] = [libc::SYS_nanosleep, libc::SYS_clock_nanosleep];
/// glibc waits for a mutex with `FUTEX_WAIT` for this value. A condition variable or a semaphore has another operation.
const CONTENDED_MUTEX: u64 = 2;

/// What a task is doing.
#[derive(Clone, Copy, PartialEq)]
enum Activity {
    Running,
    AwaitsInput,
    Sleeping,
    AwaitsMutex,
    /// It waits for a condition, a child, a signal or a pipe.
    Blocked,
}

/// What all tasks together are doing.
#[derive(Clone, Copy, PartialEq)]
pub enum Server {
    /// Some task is running, or none waits for input.
    Busy,
    /// Some task waits for input, but another has gone to sleep, and may yet do more with the last message.
    Sleeping,
    /// Some task has been sleeping all along, and may look for input when it wakes.
    Polling,
    /// Some task waits for input, but more wait for a mutex than before the first message.
    Locked,
    Waiting,
}

struct Task {
    id: pid_t,
    process: pid_t,
    /// The folder of its process's threads.
    threads: Descriptor,
    /// The file that names the system call in which it is blocked.
    call: Descriptor,
}

/// The tasks of one run.
pub struct Tasks {
    port: &'static Port,
    /// The run's own process, and those that it has forked and that were there at the last listing.
    processes: Vec<pid_t>,
    noted_children: usize,
    tasks: Vec<Task>,
    /// The tasks that were asleep before the first message, such as one that cleans up now and then.
    background: Option<Vec<pid_t>>,
    /// How many waited for a mutex then, as threads do that take turns at `accept`.
    usually_locked: Option<usize>,
}

impl Tasks {
    pub fn of(run: pid_t, port: &'static Port) -> Tasks {
        let tasks = Vec::from_iter(Task::open(port, run, run));
        Tasks {
            port,
            processes: Vec::from([run]),
            noted_children: 0,
            tasks,
            background: None,
            usually_locked: None,
        }
    }

    pub fn look(&mut self) -> Server {
        // One task may wake another that has been looked at already, and then go to sleep itself.
        let time = |all: &Tasks| -> u64 {
            all.processes
                .iter()
                .filter(|_| all.tasks.len() > 1)
                .map(|&it| raw_calls::processor_time(it))
                .sum()
        };
        let time_before = time(self);
        let Some(activities) = self.activities() else { return Server::Busy };
        if time(self) != time_before {
            return Server::Busy;
        }
        let sleepers = self.tasks.iter().zip(&activities).filter(|(_, it)| **it == Activity::Sleeping);
        let sleepers = Vec::from_iter(sleepers.map(|(task, _)| task.id));
        let awaits_input = activities.contains(&Activity::AwaitsInput);
        if !awaits_input && sleepers.is_empty() {
            return Server::Busy;
        }
        let background = self.background.get_or_insert_with(|| sleepers.clone());
        let locked = activities.iter().filter(|it| **it == Activity::AwaitsMutex).count();
        let is_locked = locked > *self.usually_locked.get_or_insert(locked);
        match (sleepers.iter().all(|id| background.contains(id)), awaits_input) {
            (true, true) if is_locked => Server::Locked,
            (true, true) => Server::Waiting,
            (true, false) => Server::Polling,
            (false, true) => Server::Sleeping,
            (false, false) => Server::Busy,
        }
    }

    /// What each task is doing. Returns `None` if one is running, or if the list of them has had to be made anew.
    fn activities(&mut self) -> Option<Vec<Activity>> {
        let mut activities = Vec::new();
        let mut threads = 0;
        for task in &self.tasks {
            match task.activity(self.port) {
                Some(Activity::Running) => return None,
                Some(activity) => {
                    activities.push(activity);
                    threads += if task.id == task.process { task.threads.subfolders() } else { 0 };
                }
                None => break,
            }
        }
        let is_whole = activities.len() == self.tasks.len()
            && threads == self.tasks.len()
            && self.noted_children == progress().forks.load(Relaxed) as usize;
        if !is_whole {
            self.list_tasks();
        }
        is_whole.then_some(activities)
    }

    fn list_tasks(&mut self) {
        let state = self.port.state;
        while let Some(child @ 1..) =
            state.children.get(self.noted_children).map(|slot| slot.swap(0, Relaxed))
        {
            self.noted_children += 1;
            if !self.processes.contains(&child) {
                self.processes.push(child);
            }
        }
        let mut known = core::mem::take(&mut self.tasks);
        self.processes.retain(|&process| {
            let Some(folder) = open(self.port, format!("{process}/task")) else { return false };
            folder.list(|name| {
                let Some(id) = name.to_str().ok().and_then(|name| name.parse().ok()) else { return };
                let old = known.iter().position(|task| task.id == id).map(|index| known.swap_remove(index));
                self.tasks.extend(old.or_else(|| Task::open(self.port, process, id)));
            });
            true
        });
    }
}

fn open(port: &Port, path: String) -> Option<Descriptor> {
    Descriptor::open(port.proc.0, &CString::new(path).ok()?)
}

fn folder_of(process: pid_t, task: pid_t) -> String {
    if task == process { format!("{task}") } else { format!("{process}/task/{task}") }
}

impl Task {
    fn open(port: &Port, process: pid_t, id: pid_t) -> Option<Task> {
        let threads = open(port, format!("{process}/task"))?;
        // A task that has ended, or that runs a setuid program, may not be looked into.
        let call = open(port, format!("{}/syscall", folder_of(process, id))).unwrap_or(Descriptor(-1));
        Some(Task { id, process, threads, call })
    }

    /// Returns `None` if it is gone.
    fn activity(&self, port: &Port) -> Option<Activity> {
        let mut call = [0; 64];
        let call = self.call.text(&mut call).and_then(|text| str::from_utf8(text).ok());
        if call.is_some_and(|call| call.starts_with("running")) {
            return Some(Activity::Running);
        }
        let blocked = call.map(|call| self.blocked_in(call, port));
        // The kernel takes longer to tell a task's state than a server takes for most messages.
        if blocked == Some(Activity::AwaitsInput) {
            return blocked;
        }
        Some(match (self.state(port)?, blocked) {
            (b'Z', _) => Activity::Blocked,
            (b'S', Some(activity)) => activity,
            (b'S', None) if self.is_hidden_from_us(port) => refuse(
                "--socket cannot see what the server waits for: set kernel.yama.ptrace_scope to 0 or 1, and have the server keep its user"
                    .into(),
            ),
            _ => Activity::Running,
        })
    }

    /// The letter that `ps` shows for it.
    fn state(&self, port: &Port) -> Option<u8> {
        let mut text = [0; 64];
        let stat = open(port, format!("{}/stat", folder_of(self.process, self.id)))?;
        stat.text(&mut text)?.rsplit(|&byte| byte == b')').next()?.get(1).copied()
    }

    /// Whether its system call stays unreadable while it sleeps. It may otherwise have been in the middle of an `exec`.
    fn is_hidden_from_us(&self, port: &Port) -> bool {
        Task::open(port, self.process, self.id).is_some_and(|again| again.call.text(&mut [0; 8]).is_none())
            && self.state(port) == Some(b'S')
    }

    /// `call` is the number of a system call, and then its arguments in hex.
    fn blocked_in(&self, call: &str, port: &Port) -> Activity {
        let mut words = call.split(' ');
        let number = words.next().and_then(|word| word.parse().ok()).unwrap_or(-1);
        let [first, second, third, fourth] = [(); 4].map(|()| {
            words.next().and_then(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).unwrap_or(0)
        });
        let reads_a_socket = || {
            CString::new(format!("{}/fd/{first}", self.process)).is_ok_and(|it| port.proc.has_socket_at(&it))
        };
        let watches_nothing = match number {
            libc::SYS_poll | libc::SYS_ppoll => second == 0,
            libc::SYS_select | libc::SYS_pselect6 => first == 0 || second == 0,
            _ => false,
        };
        let operation = second as i32 & libc::FUTEX_CMD_MASK;
        if watches_nothing || SLEEPING_CALLS.contains(&number) {
            Activity::Sleeping
        } else if INPUT_CALLS.contains(&number) {
            Activity::AwaitsInput
        } else if (number, operation, third, fourth)
            == (libc::SYS_futex, libc::FUTEX_WAIT, CONTENDED_MUTEX, 0)
        {
            Activity::AwaitsMutex
        } else if !READING_CALLS.contains(&number) {
            Activity::Blocked
        } else if reads_a_socket() {
            Activity::AwaitsInput
        } else if progress().cause.load(Relaxed) != cause::NONE {
            // A sanitizer waits for its symbolizer.
            Activity::Running
        } else {
            Activity::Blocked
        }
    }
}
