//! Making a test of an async function.

use libtest_mimic::Trial;

pub fn trial<F: Future<Output = ()>>(
    name: String,
    test: impl FnOnce() -> F + Send + 'static,
) -> Trial {
    Trial::test(name, || {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(1).enable_all().build()?.block_on(test());
        Ok(())
    })
}

/// The tests of these functions, which take no argument, named `<prefix>::<function>`.
macro_rules! trials_of_functions {
    ($prefix:literal: $($test:ident),* $(,)?) => {
        vec![$($crate::trial::trial(format!("{}::{}", $prefix, stringify!($test)), $test)),*]
    };
}
pub(crate) use trials_of_functions;
