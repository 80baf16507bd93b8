//! Generates the bindings to C libraries that are opened at run time.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::{output, run};
use crate::packages;

struct Library {
    /// The generated structure that holds the functions, and the name on the command line.
    name: &'static str,
    output: &'static str,
    /// Says where the headers are.
    pkg_config: &'static str,
    headers: &'static [&'static str],
    /// Patterns for the functions, constants and types that are wanted.
    items: &'static [&'static str],
}

const LIBRARIES: &[Library] = &[
    Library {
        name: "Pmix",
        output: "runtime/bootstrap/src/pmix/sys.rs",
        pkg_config: "pmix",
        headers: &["pmix.h"],
        items: &[
            "PMIx_(Init|Finalize|Abort|Put|Commit|Fence|Get|Error_string)",
            "PMIx_(Publish|Lookup|Unpublish)",
            "PMIX_(SUCCESS|GLOBAL|BOOL|UINT32|STRING|BYTE_OBJECT)",
            "PMIX_(RANK_WILDCARD|RANK_INVALID|JOB_SIZE|LOCAL_PEERS|COLLECT_DATA)",
        ],
    },
    Library {
        name: "Hwloc",
        output: "runtime/src/job/topology/sys.rs",
        pkg_config: "hwloc",
        headers: &["hwloc.h"],
        items: &[
            "hwloc_topology_(init|set_flags|set_io_types_filter|load|is_thissystem|destroy)",
            "hwloc_get_(type_depth|nbobjs_by_depth|obj_by_depth)|hwloc_bitmap_(isset|weight)",
            "hwloc_topology_flags_e|hwloc_get_type_depth_e",
        ],
    },
    Library {
        name: "Ze",
        output: "plugins/level-zero-sys/src/generated.rs",
        pkg_config: "level-zero",
        headers: &["ze_api.h"],
        items: &[
            "ze(Init|DriverGet|DriverGetApiVersion|DeviceGet|Context(Create|Destroy))",
            "zeDeviceGet(|Memory|P2P|CommandQueueGroup)Properties",
            "zeMem(Alloc(Device|Host)|Free|GetAllocProperties|GetAddressRange)",
            "zeCommandList(CreateImmediate|Destroy|Append(Barrier|MemoryCopy|MemoryFill|LaunchKernel))",
            "zeEvent(Pool)?(Create|Destroy)|zeEventHost(Synchronize|Reset)",
            "ze(Module|Kernel)(Create|Destroy)|zeKernelSet(GroupSize|ArgumentValue)",
            "ze_(init|event_pool|event_scope|device_p2p_property|external_memory_type)_flag_t",
            "ze_(command_queue_group_property|relaxed_allocation_limits_exp)_flag_t",
            "ze_external_memory_(export_desc|export_fd|import_fd)_t",
            "ze_relaxed_allocation_limits_exp_desc_t",
        ],
    },
    Library {
        name: "Ucx",
        output: "plugins/ucx-sys/src/generated.rs",
        pkg_config: "ucx",
        headers: &["ucp/api/ucp.h", "ucs/debug/log_def.h", "ucm/api/ucm.h"],
        items: &[
            "ucp_(get_version|init_version|cleanup|context_print_info|config_(read|modify|print|release))",
            "ucp_worker_(create|destroy|progress|arm|fence|get_efd|query|release_address)",
            "ucp_worker_set_am_recv_handler",
            "ucp_(context_query|context_attr_field)",
            "ucp_(mem_map|mem_unmap|rkey_pack|rkey_buffer_release|rkey_destroy)",
            "ucp_ep_(create|rkey_unpack|flush_nbx|close_nbx)",
            "ucp_(put_nbx|get_nbx|atomic_op_nbx|am_send_nbx|request_free)",
            "ucp_(|worker_|ep_|mem_map_)params_field|ucp_worker_attr_field|ucp_am_handler_param_field",
            "ucp_(feature|op_attr_t|dt_type|ep_close_flags_t|am_cb_flags|am_recv_attr_t|send_am_flags)",
            "ucp_worker_address_flags_t|UCP_API_(MAJOR|MINOR)",
            "ucs_(status_string|log_push_handler)|ucm_vm_munmap",
        ],
    },
    Library {
        name: "Verbs",
        output: "plugins/rdma-sys/src/generated.rs",
        pkg_config: "libibverbs",
        headers: &["infiniband/verbs.h"],
        items: &[
            "ibv_(get|free)_device_list|ibv_get_device_name|ibv_(open|close|query)_device",
            "ibv_query_(port|gid|pkey)|ibv_(alloc|dealloc)_pd|ibv_(reg|dereg)_mr|ibv_fork_init",
            "ibv_(create|destroy)_(comp_channel|cq|srq|qp|ah)|ibv_modify_qp",
            "ibv_get_(cq|async)_event|ibv_ack_(cq_events|async_event)",
            "ibv_(wc_status|port_state)_str|ibv_(access|send)_flags|ibv_qp_attr_mask",
            "ibv_gid_(entry|type)|ibv_fork_status|ibv_port_attr",
            "IBV_LINK_LAYER_ETHERNET|IBV_QPF_GRH_REQUIRED|ib_uverbs_query_port_flags",
        ],
    },
    Library {
        name: "Fabric",
        output: "plugins/libfabric-sys/src/generated.rs",
        pkg_config: "libfabric",
        headers: &[
            "rdma/fabric.h",
            "rdma/fi_atomic.h",
            "rdma/fi_cm.h",
            "rdma/fi_errno.h",
            "rdma/fi_rma.h",
        ],
        items: &[
            "fi_(version|getinfo|freeinfo|dupinfo|fabric|strerror)",
            "fi_(context2|cq_(data_entry|err_entry)|mr_modify)|fid_(ep|av|cq|mr|domain)",
            "FI_(MAJOR|MINOR)_VERSION|FI_(GETWAIT|ENABLE|OPT_ENDPOINT|OPT_MIN_MULTI_RECV)",
            "FI_(MSG|RMA|ATOMIC|(REMOTE_)?(READ|WRITE)|RECV|SEND|TRANSMIT|MULTI_RECV|FENCE|HMEM)",
            "FI_(MORE|COMPLETION|INJECT|(INJECT|TRANSMIT|DELIVERY)_COMPLETE|(LOCAL|REMOTE)_COMM)",
            "FI_(CONTEXT2?|MR_[A-Z_]*|ORDER_[A-Z_]*|SOCKADDR_IN6?|FETCH_ATOMIC|COMPARE_ATOMIC)",
            "FI_E(AGAIN|AVAIL|NODATA|NOSYS|CANCELED|TOOSMALL|TRUNC|NOKEY|KEYREJECTED)",
        ],
    },
    Library {
        name: "Ucc",
        output: "plugins/ucc-coll/src/sys.rs",
        pkg_config: "ucc",
        headers: &["ucc/api/ucc.h"],
        items: &[
            "ucc_(get_version|init_version|status_string|lib_config_(read|modify|release))",
            "ucc_context_(create|destroy|progress|config_(read|modify|release))",
            "ucc_team_(create_post|create_test|destroy)|ucc_collective_(init|post|finalize)",
            "ucc_(lib_params|team_params|coll_args)_field|ucc_coll_args_flags_t|UCC_API_(MAJOR|MINOR)",
            "UCC_DT_(U?INT(8|16|32|64)|FLOAT(32|64))",
        ],
    },
];

/// Those whose plugin finds each function by its declaration, and so needs no structure of them.
const DECLARED_ONLY: &[&str] = &["Ze"];

/// Macros with a cast in them, which bindgen can read only once the C compiler has made them constants.
const WITH_CASTS: &str = "UCC_DT_INT8 UCC_DT_INT16 UCC_DT_INT32 UCC_DT_INT64 UCC_DT_UINT8 \
    UCC_DT_UINT16 UCC_DT_UINT32 UCC_DT_UINT64 UCC_DT_FLOAT32 UCC_DT_FLOAT64";

const PREAMBLE: &str = "\
// Generated by `cargo xtask bindings`. Do not edit.
#![allow(dead_code, missing_docs, nonstandard_style, unsafe_op_in_unsafe_fn)]
#![allow(clippy::all, clippy::undocumented_unsafe_blocks)]
";

/// Regenerates the named libraries' bindings, or all.
pub fn regenerate(names: &[&str]) -> Result<()> {
    let known = Vec::from_iter(LIBRARIES.iter().map(|library| library.name.to_lowercase()));
    for name in names {
        ensure!(
            known.iter().any(|known| known == name),
            "{name} is not one of {known:?}"
        );
    }
    for (library, name) in LIBRARIES.iter().zip(&known) {
        if names.is_empty() || names.contains(&name.as_str()) {
            generate(library).with_context(|| format!("cannot generate {}", library.output))?;
        }
    }
    Ok(())
}

fn generate(library: &Library) -> Result<()> {
    let mut pkg_config = Command::new("pkg-config");
    let conda = packages::place_of(library.pkg_config).join("lib/pkgconfig");
    if conda.exists() {
        pkg_config.env("PKG_CONFIG_PATH", conda);
    }
    let flags = output(pkg_config.args(["--cflags", library.pkg_config]))?;
    let includes = library
        .headers
        .iter()
        .map(|header| format!("#include <{header}>\n"));
    let constants = WITH_CASTS.split(' ').map(|name| {
        format!(
            "#ifdef {name}\nenum {{ value_of_{name} = {name} }};\n#undef {name}\n\
             static const unsigned long {name} = value_of_{name};\n#endif\n"
        )
    });
    let builder = bindgen::builder()
        .header_contents("bindings.h", &String::from_iter(includes.chain(constants)))
        .clang_args(flags.split_whitespace())
        .allowlist_item(library.items.join("|"))
        .rust_target(env!("CARGO_PKG_RUST_VERSION").parse()?)
        .rust_edition(bindgen::RustEdition::Edition2024)
        .generate_cstr(true)
        .generate_comments(false)
        .layout_tests(false)
        .prepend_enum_name(false)
        .formatter(bindgen::Formatter::None);
    let builder = match DECLARED_ONLY.contains(&library.name) {
        true => builder.merge_extern_blocks(true),
        false => builder
            .dynamic_library_name(library.name)
            .dynamic_link_require_all(true)
            .derive_default(true),
    };
    let bindings = builder.generate()?;
    fs::write(library.output, format!("{PREAMBLE}\n{bindings}"))?;
    run(Command::new("rustfmt").args(["--edition", "2024", library.output]))
}
