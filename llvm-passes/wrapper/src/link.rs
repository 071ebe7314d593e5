//! What the wrapper adds to a link, and what it has to say of the result.

use crate::allocator::{self, Heap};
use crate::arguments::Arguments;
use crate::domains;
use crate::link_job::LinkJob;
use crate::toolkit::Toolkit;
use std::ffi::OsString;
use std::path::PathBuf;

/// The flag that keeps a shared library loaded, since the runtime keeps pointers to its cells.
const KEEP_LOADED: &str = "-Wl,-z,nodelete";

/// The functions that runtime/c/static_heap.c wraps.
const ALLOCATOR_FUNCTIONS: [&str; 8] =
    ["malloc", "free", "calloc", "realloc", "memalign", "aligned_alloc", "valloc", "posix_memalign"];

/// The sizes of the accesses whose reports runtime/c/asan.c wraps.
const ACCESS_BYTES: [u32; 5] = [1, 2, 4, 8, 16];

/// The link step of a command.
pub struct Link<'a> {
    arguments: &'a Arguments,
    job: LinkJob,
    output: Output,
}

/// What a link makes.
enum Output {
    SharedLibrary,
    /// An object file, or a program without libc. Neither gets the runtime.
    Bare,
    StaticProgram,
    /// A dynamic program, with the shared library that gives it another `malloc` than glibc's, if one does.
    Program {
        allocator: Option<PathBuf>,
    },
}

impl<'a> Link<'a> {
    pub fn new(arguments: &'a Arguments, job: LinkJob) -> Self {
        let has_any = |flags: &[&str]| flags.iter().any(|flag| arguments.has(flag));
        let output = if has_any(&["-shared", "--shared"]) {
            Output::SharedLibrary
        } else if has_any(&["-r", "-nostdlib"]) {
            Output::Bare
        } else if ["-static", "--static", "-static-pie"].iter().any(|flag| arguments.has_driver_flag(flag)) {
            Output::StaticProgram
        } else {
            let allocator = job.shared_libraries().into_iter().find(|path| allocator::is_allocator(path));
            Output::Program { allocator }
        };
        Link { arguments, job, output }
    }

    /// Returns whether the link makes a whole program, which gets the runtime.
    pub fn is_program(&self) -> bool {
        matches!(self.output, Output::StaticProgram | Output::Program { .. })
    }

    /// Returns the flags to add, which go last.
    pub fn flags(&self, toolkit: &Toolkit, domain_list: Option<&str>) -> Vec<OsString> {
        let mut flags: Vec<OsString> = vec![toolkit.harness_main().into()];
        match self.output {
            Output::SharedLibrary => return vec![KEEP_LOADED.into()],
            Output::Bare => return Vec::new(),
            Output::StaticProgram => {
                flags.extend([toolkit.runtime_without_malloc().into(), toolkit.static_heap().into()]);
                flags.extend(ALLOCATOR_FUNCTIONS.map(|name| format!("--wrap={name}").into()));
            }
            Output::Program { allocator: Some(_) } => flags.push(toolkit.runtime_without_malloc().into()),
            Output::Program { allocator: None } => flags.push(toolkit.runtime().into()),
        }
        // Shared libraries reach the runtime, and the domains' variables, in the program.
        flags.push("--export-dynamic-symbol=wayfuzz*".into());
        if self.arguments.wants_harness {
            flags.push("--undefined=LLVMFuzzerTestOneInput".into());
        }
        for kind in ["load", "store"] {
            flags.extend(ACCESS_BYTES.map(|bytes| format!("--wrap=__asan_report_{kind}{bytes}").into()));
        }
        flags.extend(["memcpy", "memmove", "memset"].map(|name| format!("--wrap=__asan_{name}").into()));
        let mut flags = for_linker(flags);
        // Before glibc 2.34, the runtime needs these libraries.
        flags.extend(["-lpthread", "-ldl"].map(OsString::from));
        if self.arguments.has("-nodefaultlibs") || self.arguments.has("-nolibc") {
            // The libraries that the user names come before the runtime, and so bring only what the program needs.
            flags.extend(["-lc", "-lgcc"].map(OsString::from));
        }
        let has_domain_file = domain_list.is_some_and(|list| list.split(',').any(domains::is_file));
        if self.arguments.wants_harness || has_domain_file {
            flags.extend(self.cxx_libraries(has_domain_file));
        }
        flags
    }

    /// Returns the flags that link the C++ library and libm, if the program needs them. libFuzzer brings both
    /// along, and builds depend on that.
    fn cxx_libraries(&self, has_domain_file: bool) -> Vec<OsString> {
        let mut flags = for_linker(["--push-state", "--as-needed", "--push-state"]);
        if self.arguments.has("-static-libstdc++") {
            flags.extend(for_linker(["-Bstatic"]));
            // Repeated among ours, it gets no warning for being unused when clang is called for C.
            flags.push("-static-libstdc++".into());
        }
        if !self.arguments.has("-nostdlib++") {
            // Clang's driver replaces this flag by the library that `-stdlib` chooses.
            flags.push("-lstdc++".into());
        }
        if has_domain_file {
            // A domain is always compiled for libstdc++. It follows the target's own C++ library, so that
            // exceptions are thrown and caught by one of the two alone.
            flags.extend(for_linker(["-lstdc++"]));
        }
        flags.extend(for_linker(["--pop-state", "-lm", "--pop-state"]));
        flags
    }

    /// Returns a warning if the runtime may not see the allocations of the program that was linked.
    pub fn warning(&self) -> Option<String> {
        let allocator = match &self.output {
            Output::SharedLibrary | Output::Bare => return None,
            Output::StaticProgram => None,
            Output::Program { allocator } => allocator.as_ref(),
        };
        let program = self.job.output()?;
        let effect = "the domain mem sees none of its allocations, and the memory limit applies only to its resident memory";
        match allocator::heap_of(program, matches!(self.output, Output::StaticProgram))? {
            Heap::Seen => None,
            Heap::Unseen => {
                let cause = match allocator {
                    Some(library) => format!("takes malloc from {library:?}"),
                    None => "has its own malloc".into(),
                };
                Some(format!("{program:?} {cause}, so {effect}: link it with libc's allocator to have both"))
            }
            Heap::Unknown => Some(format!(
                "{program:?} has no symbols that tell whether it has its own malloc, in which case {effect}: link it without -s"
            )),
        }
    }
}

/// Passes flags through `-Xlinker`, so that clang does not rewrite them, or read a file as C after `-x c`.
fn for_linker(flags: impl IntoIterator<Item = impl Into<OsString>>) -> Vec<OsString> {
    flags.into_iter().flat_map(|flag| ["-Xlinker".into(), flag.into()]).collect()
}
