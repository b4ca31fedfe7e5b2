use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    #[cfg(feature = "cosmos")]
    restart_with(qferry_cosmos::NO_METADATA_CALL);
    qferry::cli::main()
}

/// Replaces this process by a copy in which `variable` is set, unless it is set already. Setting it
/// in place would need `unsafe`. If this fails, the backend that needs the variable refuses to open.
#[cfg(feature = "cosmos")]
fn restart_with(variable: &str) {
    use std::os::unix::process::CommandExt;
    use std::{env, process::Command};

    let mut arguments = env::args_os();
    if let (Err(_), Ok(program), Some(name)) =
        (env::var(variable), env::current_exe(), arguments.next())
    {
        let _ = Command::new(program).arg0(name).args(arguments).env(variable, "1").exec();
    }
}
