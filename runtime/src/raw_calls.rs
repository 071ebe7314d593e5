//! The system calls of a server's client. They are raw, since a sanitizer and network.c both stand in front of libc's functions.

use core::ffi::{CStr, c_int};
use core::ptr::null_mut;

/// An open descriptor, which is closed when this is dropped.
pub struct Descriptor(pub c_int);

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: this value owns the descriptor.
        unsafe { libc::syscall(libc::SYS_close, self.0) };
    }
}

/// What came of a call that does not wait.
pub enum Transfer {
    Bytes(usize),
    WouldBlock,
    Failed,
}

fn transfer(result: i64) -> Transfer {
    // SAFETY: libc returns the address of this thread's `errno`.
    match (result, unsafe { *libc::__errno_location() }) {
        (0.., _) => Transfer::Bytes(result as usize),
        (_, libc::EAGAIN) => Transfer::WouldBlock,
        _ => Transfer::Failed,
    }
}

impl Descriptor {
    /// Two local sockets that are connected to each other. `kind` is `SOCK_STREAM` or `SOCK_DGRAM`.
    pub fn pair(kind: c_int) -> Option<[Descriptor; 2]> {
        let mut ends: [c_int; 2] = [-1; 2];
        // SAFETY: the call writes two descriptors.
        let result =
            unsafe { libc::syscall(libc::SYS_socketpair, libc::AF_UNIX, kind, 0, ends.as_mut_ptr()) };
        if result == 0 { Some(ends.map(Descriptor)) } else { None }
    }

    /// Opens a file for reading. A relative path starts at `folder`.
    pub fn open(folder: c_int, path: &CStr) -> Option<Descriptor> {
        // SAFETY: the path is a C string.
        let fd = unsafe { libc::syscall(libc::SYS_openat, folder, path.as_ptr(), libc::O_RDONLY) };
        if fd >= 0 { Some(Descriptor(fd as c_int)) } else { None }
    }

    /// Gives the file another number, which the programs that the server starts do not inherit.
    pub fn moved_to(self, number: c_int) -> Descriptor {
        // SAFETY: the engine leaves the client's numbers free.
        unsafe { libc::syscall(libc::SYS_dup3, self.0, number, libc::O_CLOEXEC) };
        Descriptor(number)
    }

    pub fn send(&self, bytes: &[u8]) -> Transfer {
        let flags = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;
        // SAFETY: the pointer and length are those of `bytes`.
        transfer(unsafe {
            libc::syscall(libc::SYS_sendto, self.0, bytes.as_ptr(), bytes.len(), flags, 0usize, 0usize)
        })
    }

    pub fn receive(&self, room: &mut [u8]) -> Transfer {
        let (start, flags) = (room.as_mut_ptr(), libc::MSG_DONTWAIT);
        // SAFETY: the pointer and length are those of `room`.
        transfer(unsafe {
            libc::syscall(libc::SYS_recvfrom, self.0, start, room.len(), flags, 0usize, 0usize)
        })
    }

    /// Sends another descriptor, with one byte.
    pub fn send_descriptor(&self, sent: Descriptor) {
        self.pass_descriptor(libc::SYS_sendmsg, sent.0);
    }

    pub fn receive_descriptor(&self) -> Option<Descriptor> {
        Some(self.pass_descriptor(libc::SYS_recvmsg, -1)).filter(|&fd| fd >= 0).map(Descriptor)
    }

    /// Makes a call with a message that has one descriptor, and returns the one that it has afterwards.
    fn pass_descriptor(&self, call: i64, fd: c_int) -> c_int {
        #[repr(C)]
        struct Rights(libc::cmsghdr, c_int);
        let cmsg_len = size_of::<libc::cmsghdr>() + size_of::<c_int>();
        let mut rights =
            Rights(libc::cmsghdr { cmsg_len, cmsg_level: libc::SOL_SOCKET, cmsg_type: libc::SCM_RIGHTS }, fd);
        let mut byte = 0u8;
        let mut data = libc::iovec { iov_base: (&raw mut byte).cast(), iov_len: 1 };
        let mut message = libc::msghdr {
            msg_name: null_mut(),
            msg_namelen: 0,
            msg_iov: &raw mut data,
            msg_iovlen: 1,
            msg_control: (&raw mut rights).cast(),
            msg_controllen: size_of::<Rights>(),
            msg_flags: 0,
        };
        // SAFETY: the call uses only the message and what that points to.
        unsafe { libc::syscall(call, self.0, &raw mut message, libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL) };
        rights.1
    }

    /// Tells the other end that no more will be sent.
    pub fn end_sending(&self) {
        // SAFETY: `shutdown` takes only integers.
        unsafe { libc::syscall(libc::SYS_shutdown, self.0, libc::SHUT_WR) };
    }

    /// Reads the text of a file in /proc anew. Returns `None` once its task is gone.
    pub fn text<'a>(&self, room: &'a mut [u8]) -> Option<&'a [u8]> {
        // SAFETY: the pointer and length are those of `room`.
        let length =
            unsafe { libc::syscall(libc::SYS_pread64, self.0, room.as_mut_ptr(), room.len(), 0usize) };
        room.get(..length.try_into().ok()?)
    }

    /// Calls a function with the name of each entry of a folder.
    pub fn list(&self, mut each: impl FnMut(&CStr)) {
        const NAME_OFFSET: usize = core::mem::offset_of!(libc::dirent64, d_name);
        const LENGTH_OFFSET: usize = core::mem::offset_of!(libc::dirent64, d_reclen);
        let mut room = [0u8; 2048];
        while let length @ 1.. =
            // SAFETY: the pointer and length are those of `room`.
            unsafe { libc::syscall(libc::SYS_getdents64, self.0, room.as_mut_ptr(), room.len()) }
        {
            let mut entries = &room[..length as usize];
            while let Some(name) =
                entries.get(NAME_OFFSET..).and_then(|rest| CStr::from_bytes_until_nul(rest).ok())
            {
                each(name);
                entries = &entries
                    [u16::from_le_bytes([entries[LENGTH_OFFSET], entries[LENGTH_OFFSET + 1]]).into()..];
            }
        }
    }

    /// Whether a path that starts at this folder leads to a socket.
    pub fn has_socket_at(&self, path: &CStr) -> bool {
        self.status_at(path).st_mode & libc::S_IFMT == libc::S_IFSOCK
    }

    /// How many folders this one has in it.
    pub fn subfolders(&self) -> usize {
        (self.status_at(c"").st_nlink as usize).saturating_sub(2)
    }

    /// It is all zeros if there is no such file.
    fn status_at(&self, path: &CStr) -> libc::stat {
        // SAFETY: all zeros is a valid `stat`, which the call fills in, and the path is a C string.
        unsafe {
            let mut file: libc::stat = core::mem::zeroed();
            libc::syscall(libc::SYS_newfstatat, self.0, path.as_ptr(), &raw mut file, libc::AT_EMPTY_PATH);
            file
        }
    }
}

/// The offset in a file that is open for reading alone.
pub fn reading_offset(fd: c_int) -> Option<i64> {
    // SAFETY: both calls take only integers.
    let (flags, offset) = unsafe {
        (
            libc::syscall(libc::SYS_fcntl, fd, libc::F_GETFL),
            libc::syscall(libc::SYS_lseek, fd, 0usize, libc::SEEK_CUR),
        )
    };
    (flags as c_int & libc::O_ACCMODE == libc::O_RDONLY && offset >= 0).then_some(offset)
}

pub fn seek(fd: c_int, offset: i64) {
    // SAFETY: `lseek` takes only integers.
    unsafe { libc::syscall(libc::SYS_lseek, fd, offset, libc::SEEK_SET) };
}

/// The nanoseconds of a clock, or zero if it is gone.
pub fn clock(id: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only writes to `time`.
    unsafe { libc::syscall(libc::SYS_clock_gettime, id, &raw mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The nanoseconds that all threads of a process have run for.
pub fn processor_time(process: libc::pid_t) -> u64 {
    let mut id = 0;
    // SAFETY: the call only writes to `id`.
    if unsafe { libc::clock_getcpuclockid(process, &mut id) } == 0 { clock(id) } else { 0 }
}

/// Lets others run: for that many nanoseconds, or with zero for as long as they need this core.
pub fn pause(nanoseconds: u64) {
    let time = libc::timespec { tv_sec: 0, tv_nsec: nanoseconds as i64 };
    let call = if nanoseconds == 0 { libc::SYS_sched_yield } else { libc::SYS_nanosleep };
    // SAFETY: at most `time` is read.
    unsafe { libc::syscall(call, &time, 0usize) };
}

/// The wait status of a child, if it has ended.
pub fn status_of(child: libc::pid_t) -> Option<c_int> {
    let mut status: c_int = 0;
    // SAFETY: the call only writes to `status`.
    let result = unsafe { libc::syscall(libc::SYS_wait4, child, &raw mut status, libc::WNOHANG, 0usize) };
    if result == 0 { None } else { Some(status) }
}

pub fn signal(process: libc::pid_t, signal: c_int) {
    // SAFETY: `kill` takes only integers.
    unsafe { libc::syscall(libc::SYS_kill, process, signal) };
}
