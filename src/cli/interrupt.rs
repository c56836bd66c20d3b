//! Ctrl-C and its like, while a run plays.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// What a shell reports for a program that Ctrl-C ended.
const STATUS: i32 = 130;

/// While this lives, the first Ctrl-C or SIGTERM asks the run to stop. Any other ends the process.
pub(super) struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// A signal that cannot be caught ends the process, which loses only the calls in flight.
    pub fn catch() -> Self {
        let raised = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            let _ = flag::register_conditional_shutdown(signal, STATUS, raised.clone());
            let _ = flag::register(signal, raised.clone());
        }
        // A limit on the size of files then gives an error that can be explained, in place of a core dump.
        #[cfg(unix)]
        let _ = flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
        Self(raised)
    }

    pub fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
