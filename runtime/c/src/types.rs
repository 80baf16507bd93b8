//! The standard's tables of types. Each calls a macro with every `TYPENAME` and its Rust type.

macro_rules! each {
    ($family:ident: $($name:literal $type:ty),*) => {
        $($family!($name, $type);)*
    };
}

macro_rules! bitwise_amo_types {
    ($family:ident) => {
        each!($family: "uint" u32, "ulong" u64, "ulonglong" u64);
        each!($family: "int32" i32, "int64" i64, "uint32" u32, "uint64" u64);
    };
}

macro_rules! standard_amo_types {
    ($family:ident) => {
        bitwise_amo_types!($family);
        each!($family: "int" i32, "long" i64, "longlong" i64, "size" u64, "ptrdiff" i64);
    };
}

macro_rules! float_types {
    ($family:ident) => {
        each!($family: "float" f32, "double" f64);
    };
}

macro_rules! wait_types {
    ($family:ident) => {
        standard_amo_types!($family);
        each!($family: "short" i16, "ushort" u16);
    };
}

macro_rules! narrow_exact_types {
    ($family:ident) => {
        each!($family: "int8" i8, "int16" i16, "uint8" u8, "uint16" u16, "uchar" u8);
    };
}

/// The standard RMA types that Rust has: all but `long double`.
macro_rules! scalar_types {
    ($family:ident) => {
        wait_types!($family);
        float_types!($family);
        narrow_exact_types!($family);
        each!($family: "char" std::ffi::c_char, "schar" i8);
    };
}

macro_rules! rma_types {
    ($family:ident) => {
        scalar_types!($family);
        each!($family: "longdouble" $crate::long_double::LongDouble);
    };
}

const _: () = assert!(
    size_of::<std::ffi::c_long>() == 8,
    "the tables are for 64-bit Linux"
);
