//! The calls that the header inlines: each goes through its device's table of operations.

use std::ffi::c_int;

use crate::generated::*;

macro_rules! through_the_context {
    ($($name:ident = $operation:ident($object:ident: $type:ty $(, $argument:ident: $of:ty)*);)*) => {$(
        /// # Safety
        /// As its manual page says.
        #[inline]
        pub unsafe fn $name($object: *mut $type $(, $argument: $of)*) -> c_int {
            // SAFETY: a live object has a context, and libibverbs fills every entry of its table.
            unsafe { (*(*$object).context).ops.$operation.unwrap_unchecked()($object $(, $argument)*) }
        }
    )*};
}

through_the_context! {
    ibv_poll_cq = poll_cq(queue: ibv_cq, room: c_int, into: *mut ibv_wc);
    ibv_req_notify_cq = req_notify_cq(queue: ibv_cq, solicited_only: c_int);
    ibv_post_send = post_send(pair: ibv_qp, first: *mut ibv_send_wr, bad: *mut *mut ibv_send_wr);
    ibv_post_recv = post_recv(pair: ibv_qp, first: *mut ibv_recv_wr, bad: *mut *mut ibv_recv_wr);
    ibv_post_srq_recv =
        post_srq_recv(queue: ibv_srq, first: *mut ibv_recv_wr, bad: *mut *mut ibv_recv_wr);
}

/// The members of the union in a work request that says where it goes.
pub type WorkTarget = ibv_send_wr__bindgen_ty_2;
pub type RdmaTarget = ibv_send_wr__bindgen_ty_2__bindgen_ty_1;
pub type AtomicTarget = ibv_send_wr__bindgen_ty_2__bindgen_ty_2;
pub type DatagramTarget = ibv_send_wr__bindgen_ty_2__bindgen_ty_3;
