//! spml `kept`, which copies between the PEs of a node. It spells out what `plugin!` and the
//! framework's bridge made of a component in the first release.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::{ptr, slice};

use abi_stable::library::{CheckTypeLayout, LibHeader, RootModuleResult};
use abi_stable::prefix_type::{PrefixRefTrait, PrefixTypeTrait};
use abi_stable::std_types::{RErr, RNone, ROk, ROption, RVec};
use oxshmem_abi::*;

const MANIFEST: &[u8] = b"abi=1\0framework=spml\0name=kept\0version=0.1.0\0about=Copies.\0\
    priority=1\0param=size\0type=size\0default=1K\0level=2\0help=It declines if this is 0.\0";

#[unsafe(export_name = "oxshmem_manifest")]
#[unsafe(link_section = ".oxshmem.manifest")]
static SECTION: [u8; MANIFEST.len()] = *MANIFEST.first_chunk().unwrap();

#[unsafe(export_name = "oxshmem_plugin")]
// SAFETY: `root` returns a `ModuleRef`.
static HEADER: LibHeader =
    unsafe { LibHeader::from_constructor::<ModuleRef>(root, CheckTypeLayout::Yes) };

extern "C" fn root() -> RootModuleResult {
    let module = Module {
        spml: query,
        atomic: absent,
        memkind: absent,
        ctx: absent,
    };
    // SAFETY: the header says what the erased module is.
    ROk(unsafe { module.leak_into_prefix().to_prefix_ref().cast() })
}

/// The state of the spml and of its channels. It is never freed.
struct Kept {
    host: Object<HostTable>,
    size: String,
}

impl Kept {
    fn of(this: This<'_>) -> &Self {
        // SAFETY: every object of this plugin points to one.
        unsafe { &*this.pointer.cast() }
    }

    fn object<Table>(&self, table: &'static Table) -> Reply<Object<Table>> {
        extern "C" fn release(_: *const c_void) {}
        let pointer = ptr::from_ref(self).cast();
        ROk(Object {
            pointer,
            table,
            release,
        })
    }

    fn host(&self) -> This<'_> {
        This {
            pointer: self.host.pointer,
            borrow: PhantomData,
        }
    }

    fn log(&self, text: &str) -> Reply<()> {
        let text = RawSpan {
            address: text.as_ptr().cast_mut(),
            len: text.len(),
        };
        // SAFETY: the table is the host's own, and the text outlives the call.
        unsafe { (self.host.table.log)(self.host(), 1, text) }
    }
}

fn error<T>(kind: ErrorKind, message: &str) -> Reply<T> {
    RErr(RawError {
        kind,
        message: message.into(),
    })
}

extern "C" fn absent<T>(_: RawQuery) -> Reply<T> {
    error(ErrorKind::Declined, "it has only an spml")
}

extern "C" fn query(query: RawQuery) -> Reply<Object<SpmlTable>> {
    // SAFETY: the loader keeps its strings alive for the call.
    let bytes = |span: &RawSpan| unsafe { slice::from_raw_parts(span.address, span.len) };
    let mut pairs = query.params.chunks(2);
    let size = pairs.rfind(|pair| bytes(&pair[0]) == b"size");
    let size = size.map_or("1K".into(), |pair| String::from_utf8_lossy(bytes(&pair[1])));
    if size == "0" {
        return error(ErrorKind::Declined, "its size is 0");
    }
    let (host, size) = (query.host, size.into());
    Box::leak(Box::new(Kept { host, size })).object(&SPML)
}

/// A table's function that ignores its arguments.
macro_rules! answer {
    ($($argument:ty),* => $output:ty: $reply:expr) => {{
        extern "C" fn answer(_: This<'_> $(, _: $argument)*) -> Reply<$output> {
            $reply
        }
        answer
    }};
}

static SPML: SpmlTable = SpmlTable {
    reach: answer!(=> Reach: ROk(Reach::Node)),
    start,
    has_progress_thread: answer!(=> bool: ROk(false)),
    grants_direct: answer!(u32, Segment => bool: ROk(false)),
    register: answer!(u32, RawSpan => RVec<u8>: ROk(RVec::new())),
    kind_created: answer!(u32, RawSpan, u32 => (): ROk(())),
    kind_destroyed: answer!(u32 => (): ROk(())),
    register_device: answer!(u32, RawSpan, u32 => ROption<RVec<u8>>: ROk(RNone)),
    deregister: answer!(u32 => (): ROk(())),
    open_channel,
    extension,
};

fn complete() -> Reply<()> {
    fence(SeqCst);
    ROk(())
}

static CHANNEL: ChannelTable = ChannelTable {
    put,
    get,
    put_nbi: put,
    get_nbi: get,
    request: answer!(u32, RawSpan => RVec<u8>: error(ErrorKind::Unsupported, "no requests")),
    fence: answer!(=> (): complete()),
    quiet: answer!(=> (): complete()),
    quiet_pe: answer!(u32 => (): complete()),
    progress: answer!(=> (): ROk(())),
    extension,
};

extern "C" fn extension(_: This<'_>, _: ExtensionId) -> Reply<ROption<RawHandle>> {
    ROk(RNone)
}

extern "C" fn start(this: This<'_>) -> Reply<()> {
    let kept = Kept::of(this);
    // SAFETY: the table is the host's own.
    let job = unsafe { (kept.host.table.job)(kept.host()) };
    job.and_then(|job| {
        kept.log(&format!(
            "{} of {}, with size {}",
            job.pe, job.n_pes, kept.size
        ))
    })
}

extern "C" fn open_channel(this: This<'_>, _: Sharing) -> Reply<Object<ChannelTable>> {
    Kept::of(this).object(&CHANNEL)
}

extern "C" fn put(this: This<'_>, dest: RawRemote, source: RawSpan) -> Reply<()> {
    // SAFETY: on a node the target is mapped, and both have this length.
    unsafe { ptr::copy(source.address, dest.mapped, source.len) };
    Kept::of(this).log("carried a put")
}

extern "C" fn get(_: This<'_>, dest: RawSpan, source: RawRemote) -> Reply<()> {
    // SAFETY: as for `put`.
    unsafe { ptr::copy(source.mapped, dest.address, dest.len) };
    ROk(())
}
