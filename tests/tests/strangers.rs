//! A PE of another job, which has been given a PE's addresses, against the default for Ethernet.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use oxshmem_framework::{
    Amo, AmoKind, Error, Host, Job, Launch, Registry, Remote, Result, Sharing, SpanMut, Spml,
    Standalone,
};
use oxshmem_tests::built;

/// A PE of a job, which finds its peer in `peer`.
#[derive(Default)]
struct Launcher {
    pe: u32,
    published: Mutex<Vec<u8>>,
    peer: Mutex<Vec<u8>>,
    standalone: Standalone,
}

impl Host for Launcher {
    fn job(&self) -> Result<Job> {
        let (pe, n_pes) = (self.pe, 32);
        self.standalone.job().map(|job| Job { pe, n_pes, ..job })
    }

    fn publish(&self, _: &str, value: &[u8]) -> Result<()> {
        *self.published.lock().unwrap() = value.into();
        Ok(())
    }

    fn lookup(&self, _: u32, _: &str) -> Result<Vec<u8>> {
        Ok(self.peer.lock().unwrap().clone())
    }

    fn is_named(&self) -> Result<bool> {
        Ok(false)
    }

    fn log(&self, _: u32, _: &str) -> Result<()> {
        Ok(())
    }

    fn host_name(&self, _: u32) -> Result<String> {
        Ok("here".into())
    }

    fn node_pes(&self) -> Result<Vec<u32>> {
        Ok(vec![self.pe])
    }

    fn interfaces(&self) -> Result<Vec<String>> {
        self.standalone.interfaces()
    }

    fn transport(&self) -> Result<Option<Arc<dyn Spml>>> {
        Ok(None)
    }

    fn serve(&self, _: &[u8]) -> Result<Vec<u8>> {
        Ok(b"served".into())
    }

    fn end_job(&self, message: &str) -> Result<()> {
        Err(Error::failed(message))
    }
}

fn start(pe: u32) -> (Arc<dyn Spml>, Arc<Launcher>) {
    let launcher = Arc::new(Launcher {
        pe,
        ..Launcher::default()
    });
    let plugins = built("liboxshmem_ofi_rma.so").with_file_name("");
    let mca = [
        ("mca_base_component_path", plugins.to_str().unwrap()),
        ("spml_ofi_timeout", "2s"),
    ];
    let launch = Launch {
        mca: mca.map(|(name, value)| (name.into(), value.into())).into(),
        ..Launch::default()
    };
    let registry = Registry::discover(&launch, &[], &[]).unwrap();
    let spml = registry.query::<dyn Spml>("ofi", launcher.clone()).unwrap();
    spml.start().unwrap();
    (spml, launcher)
}

/// More than a message holds, so that a transfer of all of it is the provider's.
const LEN: usize = 1 << 20;
const ATTEMPTS: [&str; 6] = ["put", "get", "signal", "request", "write", "read"];

/// Tries one operation from a new PE, which knows the `first` bytes of what `target` has published.
/// It gives what has come back.
fn attempt(
    what: &str,
    target: &Launcher,
    first: usize,
    (key, address): (&[u8], u64),
) -> (Result<()>, Vec<u8>) {
    static NEXT: AtomicU32 = AtomicU32::new(2);
    let (spml, launcher) = start(NEXT.fetch_add(1, Relaxed));
    let (own, theirs) = (
        launcher.published.lock().unwrap().clone(),
        target.published.lock().unwrap().clone(),
    );
    let first = first.min(theirs.len());
    *launcher.peer.lock().unwrap() = [
        &theirs[..first],
        own.get(first..)
            .filter(|_| first < theirs.len())
            .unwrap_or(&[]),
    ]
    .concat();
    let (channel, mut found, ones) = (
        spml.open_channel(Sharing::Serialized).unwrap(),
        vec![0; LEN],
        vec![1; LEN],
    );
    // SAFETY: the memory is the target's, and outlasts the channel.
    let all = unsafe { Remote::new(1, 0, key, address, LEN, std::ptr::null_mut()) };
    let (word, one) = (all.part(0..8), ones[..8].into());
    let outcome = match what {
        "put" => channel.put(word, one),
        "get" => channel.get((&mut found[..8]).into(), word),
        // SAFETY: it is not deferred.
        "signal" => unsafe {
            channel.put_signal(word, one, false, word, Amo::new(AmoKind::Add, 1))
        },
        "request" => channel.request(1, b"?").map(|answer| found = answer),
        "write" => channel.put(all, ones[..].into()),
        _ => channel.get(found.as_mut_slice().into(), all),
    };
    (outcome.and_then(|()| channel.quiet()), found)
}

#[test]
fn a_stranger_can_neither_read_nor_write() {
    let ((target, launcher), mut memory) = (start(1), vec![7u64; LEN / 8]);
    let _channel = target.open_channel(Sharing::Serialized).unwrap();
    let (start, address) = (memory.as_mut_ptr().cast(), memory.as_ptr().addr() as u64);
    // SAFETY: the vector is not used until the region has been closed.
    let (span, key) = unsafe {
        (
            SpanMut::new(start, LEN),
            target.register(0, SpanMut::new(start, LEN)).unwrap(),
        )
    };
    let before = span.read_only().to_vec();
    // A length and a `sockaddr_in`. The secret follows.
    let address_len = 17;
    std::thread::scope(|scope| {
        for (guess, what) in (0u64..).zip(ATTEMPTS.into_iter().chain(["write", "read"])) {
            // Providers that choose their keys count from 0.
            let (key, launcher) = ([&(guess % 4).to_ne_bytes(), &key[8..]].concat(), &launcher);
            scope.spawn(move || {
                let (outcome, found) = attempt(what, launcher, address_len, (&key, address));
                let error = outcome.expect_err(what).to_string();
                assert!(error.contains("cannot reach PE 1"), "{what}: {error}");
                assert!(found.iter().all(|&byte| byte == 0), "{what}");
            });
        }
    });
    assert!(span.read_only().to_vec() == before);

    // The same calls work for a PE of the job, whatever strangers have done.
    for what in ATTEMPTS {
        span.copy_from(before[..].into());
        let (outcome, found) = attempt(what, &launcher, usize::MAX, (&key, address));
        outcome.expect(what);
        assert!(
            found[0] != 0 || span.read_only().to_vec() != before,
            "{what}"
        );
    }
    target.deregister(0).unwrap();
}
