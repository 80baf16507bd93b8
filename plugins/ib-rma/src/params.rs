//! The parameters of both components.

use std::time::Duration;

use oxshmem_framework::{ByteSize, Error, Ranged, Result, params};

params! {
    pub struct IbParams {
        /// The RDMA device, such as mlx5_0. If empty, the first that has an active port.
        device: String = "", level = 2;
        /// The device's port. If 0, the first active one.
        port: Ranged<0, 255> = "0", level = 2;
        /// The port's address to use. If -1: 0 on InfiniBand; on Ethernet the first of RoCE v2,
        /// with IPv4 before IPv6 and link-local addresses last.
        gid_index: Ranged<-1, 255> = "-1", level = 2;
        /// The InfiniBand partition, as an index into the port's table. If -1, the first of which
        /// the port is a full member, or else the first.
        pkey_index: Ranged<-1, 65535> = "-1", level = 4;
        /// The service level of all packets.
        service_level: Ranged<0, 15> = "0", level = 4;
        /// The traffic class of routed packets, which on RoCE v2 holds the DSCP and ECN bits.
        traffic_class: Ranged<0, 255> = "0", level = 4;
        /// How long a PE may leave a request to connect unanswered before the job ends. 0 waits
        /// for ever.
        connect_timeout: Duration = "60s", level = 3;
        /// How long the device waits for an acknowledgement. The job ends after 6 retries.
        ack_timeout: Duration = "1s", level = 5;
        /// Sets of connections over which the contexts of a threaded program are spread.
        lanes: Ranged<1, 256> = "4", level = 5;
        /// Operations that one connection has outstanding before the next one waits.
        send_depth: Ranged<1, 8192> = "128", level = 5;
        /// Operations whose completion one lane awaits before the next one waits.
        completion_depth: Ranged<1, 8192> = "512", level = 5;
        /// Requests, and requests to connect, that a PE holds before senders have to retry.
        receive_depth: Ranged<1, 8192> = "64", level = 5;
        /// Largest put that is copied into its queue entry, if the device allows as much.
        inline_size: Ranged<0, 1024> = "128", level = 6;
        /// Transfers are split into messages of this size, or the port's limit if that is lower.
        max_message: ByteSize = "1G", level = 6;
        /// Buffers in each lane, through which local memory that is not symmetric is copied.
        buffers: Ranged<1, 4096> = "16", level = 5;
        /// The size of each of those buffers.
        buffer_size: ByteSize = "32K", level = 5;
    }
}

impl IbParams {
    pub fn check(&self) -> Result<()> {
        for (name, size) in [
            ("max_message", self.max_message.get()),
            ("buffer_size", self.buffer_size.get()),
        ] {
            if !(8..=1 << 30).contains(&size) {
                return Err(Error::failed(format_args!(
                    "spml_ib_{name} is {size}, and must be from 8 to 1G"
                )));
            }
        }
        Ok(())
    }

    /// `ack_timeout` as verbs wants it: 4.096 us times 2 to this power. Zero would mean for ever.
    pub fn ack_exponent(&self) -> u8 {
        let units = self.ack_timeout.as_nanos().div_ceil(4096);
        units.next_power_of_two().ilog2().clamp(1, 31) as u8
    }
}

params! {
    pub struct AtomicParams {
        /// Do 4-byte operations on this node's PEs with the caller's processor. If false, they go
        /// to the target's progress thread, like those on other nodes.
        local: bool = "true", level = 7;
    }
}

#[cfg(test)]
mod tests {
    use oxshmem_framework::Params;

    use super::*;

    #[test]
    fn the_ack_timeout_is_rounded_up_and_never_infinite() {
        for (text, exponent) in [
            ("0", 1),
            ("67ms", 14),
            ("68ms", 15),
            ("1s", 18),
            ("99h", 31),
        ] {
            let params = IbParams::from_pairs(&[("ack_timeout", text)]).unwrap();
            assert_eq!(params.ack_exponent(), exponent, "{text}");
        }
    }
}
