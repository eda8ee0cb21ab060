//! What ends a process, and what does not.

use std::{panic, process};

/// Like `eprintln!`, which panics if standard error is closed or full. This loses the line instead.
#[macro_export]
macro_rules! remark {
    ($($text:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), $($text)*);
    }};
}

/// As [`remark`], with no line break.
#[macro_export]
macro_rules! remark_inline {
    ($($text:tt)*) => {{
        use std::io::Write;
        let _ = write!(std::io::stderr(), $($text)*);
    }};
}

/// Makes a panic on any thread or task end the process, whatever profile built it. A daemon that
/// went on might serve a change that it has only half made.
pub fn abort_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
}

#[cfg(test)]
mod tests {
    use std::{env, os::unix::process::ExitStatusExt, process::Command};

    use rustix::process::{Resource, Rlimit, Signal, setrlimit};

    const IS_CHILD: &str = "HOWDAH_TEST_PANICS";

    #[tokio::test]
    async fn a_panic_in_a_task_ends_the_process() {
        if env::var_os(IS_CHILD).is_some() {
            setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
            super::abort_on_panic();
            return drop(tokio::spawn(async { panic!("an edit has failed") }).await);
        }
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--nocapture", "a_panic_in_a_task_ends_the_process"]).env(IS_CHILD, "1");
        let output = child.output().unwrap();
        assert_eq!(output.status.signal(), Some(Signal::ABORT.as_raw()));
        assert!(String::from_utf8_lossy(&output.stderr).contains("an edit has failed"));
    }
}
