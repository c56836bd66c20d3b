//! Ctrl-C and its like, while a run plays.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, Mutex};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// What a shell reports for a program that Ctrl-C ended.
const STATUS: i32 = 130;

/// Handlers cannot be taken back, so every run of a process shares these. A signal that finds this set ends the process.
/// A signal that cannot be caught ends the process, which loses only the calls in flight.
static RAISED: LazyLock<Arc<AtomicBool>> = LazyLock::new(|| {
    let raised = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        let _ = flag::register_conditional_shutdown(signal, STATUS, raised.clone());
        let _ = flag::register(signal, raised.clone());
    }
    // A limit on the size of files then gives an error that can be explained, in place of a core dump.
    #[cfg(unix)]
    let _ = flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
    raised
});

/// How many runs are playing: a program, or its tests, may play several at once.
static PLAYING: Mutex<usize> = Mutex::new(0);

/// While this lives, the first Ctrl-C or SIGTERM asks the run to stop. Any other ends the process.
pub(super) struct Interrupt(());

impl Interrupt {
    pub fn catch() -> Self {
        let mut playing = PLAYING.lock().expect("nothing panics under this lock");
        if *playing == 0 {
            RAISED.store(false, Relaxed);
        }
        *playing += 1;
        Self(())
    }

    pub fn is_raised(&self) -> bool {
        RAISED.load(Relaxed)
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        let mut playing = PLAYING.lock().expect("nothing panics under this lock");
        *playing -= 1;
        if *playing == 0 {
            RAISED.store(true, Relaxed);
        }
    }
}
