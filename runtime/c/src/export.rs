//! Gives a body its C names.

/// The [`Routine`](runtime::routines::Routine) whose name is these parts.
macro_rules! routine {
    ($($part:expr),+) => {
        const { runtime::routines::Routine::new(concat!($($part),+, "\0")) }
    };
}

/// Exports each function under its name, given in parts, and under that name with a `p` in front.
///
/// Both have the body, so a profiling tool can replace the first and call the second. The body may
/// turn pointers into buffers, and vouch for handles: the C caller makes the promises that that needs.
macro_rules! export {
    ($(
        fn [$($part:expr),+] ($routine:pat_param $(, $arg:ident: $type:ty)*) $(-> $output:ty)? $body:block
    )*) => {$(
        export!(@as ["", $($part),+] [$($part),+] ($routine $(, $arg: $type)*) $(-> $output)? $body);
        export!(@as ["p", $($part),+] [$($part),+] ($routine $(, $arg: $type)*) $(-> $output)? $body);
    )*};
    (@as [$($symbol:expr),+] [$($part:expr),+] ($routine:pat_param $(, $arg:ident: $type:ty)*) $(-> $output:ty)? $body:block) => {
        const _: () = {
            #[unsafe(export_name = concat!($($symbol),+))]
            #[allow(unused_unsafe, clippy::macro_metavars_in_unsafe, reason = "see above")]
            unsafe extern "C" fn exported($($arg: $type),*) $(-> $output)? {
                let $routine = routine!($($part),+);
                // SAFETY: the standard asks of the caller what the body needs.
                unsafe { $body }
            }
        };
    };
}

/// Exports each function as `shmem_<name>` on the default context, and as `shmem_ctx_<name>`.
macro_rules! export_with_ctx {
    ($(
        fn [$($part:expr),+] ($call:ident $(, $arg:ident: $type:ty)*) $(-> $output:ty)? $body:block
    )*) => {$(
        export_without_ctx! { fn [$($part),+] ($call $(, $arg: $type)*) $(-> $output)? $body }
        export! {
            fn ["shmem_ctx_", $($part),+] (routine, ctx: runtime::routines::CtxHandle $(, $arg: $type)*) $(-> $output)? {
                let $call = runtime::routines::Call { routine, ctx };
                $body
            }
        }
    )*};
}

/// Exports each function as `shmem_<name>` on the default context alone.
macro_rules! export_without_ctx {
    ($(
        fn [$($part:expr),+] ($call:ident $(, $arg:ident: $type:ty)*) $(-> $output:ty)? $body:block
    )*) => {$(
        export! {
            fn ["shmem_", $($part),+] (routine $(, $arg: $type)*) $(-> $output)? {
                let $call = runtime::routines::Call { routine, ctx: runtime::routines::CtxHandle::DEFAULT };
                $body
            }
        }
    )*};
}

/// Defines a family that makes `$form`'s routine for each of the operations.
macro_rules! family {
    ($family:ident = $form:ident: $($verb:literal $operator:ident),+) => {
        macro_rules! $family {
            ($name:literal, $type:ty) => {
                $form!($name: $($verb reduction::<$type, $operator>()),+);
            };
        }
    };
}

/// Exports each body, which gives a `Result<()>`, as `shmemx_<name>`.
macro_rules! extensions {
    ($(fn $name:ident($routine:pat_param $(, $arg:ident: $type:ty)*) $body:block)*) => {$(
        export!(@as ["shmemx_", stringify!($name)] ["shmemx_", stringify!($name)]
            (routine $(, $arg: $type)*) -> std::ffi::c_int {
                let $routine = routine;
                runtime::routines::extensions::status(routine, || $body)
            });
    )*};
}
