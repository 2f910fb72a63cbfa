//! Turns a processor's intrinsics into the methods of a register.

macro_rules! methods {
    ($(fn $name:ident($($parameters:tt)*) $(-> $output:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) $(-> $output)? {
            // SAFETY: the CPU has these instructions (see the comment of the module that uses this), and every pointer
            // comes from a slice that was just cut to one register's length.
            unsafe { $body }
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident $name:ident for $register:ident: $intrinsic:ident;)*) => {$(
        impl $operator for $register {
            type Output = Self;
            methods!(fn $name(self, other: Self) -> Self { $register($intrinsic(self.0, other.0)) });
        }
    )*};
}

pub(super) use {methods, operators};
