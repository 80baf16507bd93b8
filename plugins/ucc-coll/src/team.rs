//! A group's UCC team: making it, running requests on it, and destroying it.

use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::sync::{Arc, Mutex};

use oxshmem_framework::transport::lock;
use oxshmem_framework::{Call, Collectives, Group, GroupFacts, Result};

use crate::context::Context;
use crate::exchange::{AllGather, agree_on_id};
use crate::params::{Choice, name_of};
use crate::request::Request;
use crate::sys::*;

pub struct Team {
    context: Arc<Context>,
    group: Arc<dyn Group>,
    fallback: Arc<dyn Collectives>,
    facts: GroupFacts,
    choice: Choice,
    made: Mutex<Option<Made>>,
}

struct Made {
    raw: ucc_team_h,
    id: u64,
    /// UCC keeps its address.
    _all_gather: Box<AllGather>,
    /// The operations that it has done.
    done: ucc_coll_type_t,
}

// SAFETY: any thread may use a team, under its context's lock.
unsafe impl Send for Made {}

impl Team {
    pub fn new(context: Arc<Context>, group: Arc<dyn Group>, choice: Choice) -> Result<Self> {
        let (fallback, facts) = (group.fallback()?, group.facts()?);
        Ok(Self {
            context,
            group,
            fallback,
            facts,
            choice,
            made: Mutex::default(),
        })
    }

    fn make(&self) -> Result<Made> {
        const DOING: &str = "make a team";
        let (context, fallback, facts) = (&self.context, &*self.fallback, self.facts);
        let (id, all_gather) = (
            agree_on_id(context, fallback, facts.rank)?,
            Box::<AllGather>::default(),
        );
        let params = ucc_team_params_t {
            mask: (UCC_TEAM_PARAM_FIELD_OOB
                | UCC_TEAM_PARAM_FIELD_EP
                | UCC_TEAM_PARAM_FIELD_EP_RANGE
                | UCC_TEAM_PARAM_FIELD_ID)
                .into(),
            oob: all_gather.callbacks(facts),
            ep: facts.rank.into(),
            ep_range: UCC_COLLECTIVE_EP_RANGE_CONTIG,
            id,
            ..Default::default()
        };
        let mut raw = ptr::null_mut();
        context.with(|ucc, mut own| {
            // SAFETY: the mask names only fields that are set, and the all-gather outlives the team.
            let status = unsafe { (ucc.ucc_team_create_post)(&mut own, 1, &params, &mut raw) };
            context.library.check(status, DOING)
        })?;
        // SAFETY: the team has been posted.
        while !context.poll(DOING, |ucc| unsafe { (ucc.ucc_team_create_test)(raw) })? {
            all_gather.serve(fallback, facts)?;
            self.group.idle()?;
        }
        Ok(Made {
            raw,
            id,
            _all_gather: all_gather,
            done: 0,
        })
    }

    /// # Safety
    /// The memory that `args` names is valid until it returns.
    unsafe fn complete(&self, mut args: ucc_coll_args_t) -> Result<()> {
        const DOING: &str = "do a collective";
        let (context, mut made, mut request) = (&self.context, lock(&self.made), ptr::null_mut());
        let mut attempt = || {
            let made = match &mut *made {
                Some(made) => made,
                none => none.insert(self.make()?),
            };
            // SAFETY: the team is active, and the request is posted only if it has been made.
            context.with(|ucc, _| unsafe {
                context.library.check(
                    (ucc.ucc_collective_init)(&mut args, &mut request, made.raw),
                    DOING,
                )?;
                context
                    .library
                    .check((ucc.ucc_collective_post)(request), DOING)
            })?;
            // SAFETY: the request lasts until it is finalized, and changes only under the lock.
            let finish = |ucc: &Ucc| unsafe {
                match (*request).status {
                    UCC_OK => (ucc.ucc_collective_finalize)(request),
                    status => status,
                }
            };
            while !context.poll(DOING, finish)? {
                self.group.idle()?;
            }
            if made.done & args.coll_type == 0 {
                made.done |= args.coll_type;
                let (name, size) = (name_of(args.coll_type), self.facts.size);
                context.host.log(
                    20,
                    &format!("UCC has done the first {name} of a team of {size}"),
                )?;
            }
            Ok(())
        };
        attempt().inspect_err(|_| context.abandon())
    }
}

impl Collectives for Team {
    fn barrier(&self) -> Result<bool> {
        let is_taken = self.choice.has(UCC_COLL_TYPE_BARRIER, None);
        if is_taken {
            // UCC's messages order nothing else.
            fence(SeqCst);
            // SAFETY: it names no memory.
            unsafe {
                self.complete(ucc_coll_args_t {
                    coll_type: UCC_COLL_TYPE_BARRIER,
                    ..Default::default()
                })
            }?;
            fence(SeqCst);
        }
        Ok(is_taken)
    }

    fn run(&self, call: &Call<'_>) -> Result<Option<usize>> {
        let Some(request) = Request::of(call, self.choice) else {
            return Ok(None);
        };
        // SAFETY: `perform` keeps the memory for that long.
        request.perform(call, self.facts, |args| unsafe { self.complete(args) })?;
        Ok(Some(call.dest.len()))
    }
}

impl Drop for Team {
    /// Over UCX, destroying a team needs no other member.
    fn drop(&mut self) {
        if let Some(made) = lock(&self.made).take() {
            // SAFETY: it has no request, and is not used once this has succeeded.
            let destroy = |ucc: &Ucc| unsafe { (ucc.ucc_team_destroy)(made.raw) };
            while let Ok(false) = self.context.poll("destroy a team", destroy) {}
            lock(&self.context.ids).remove(&made.id);
        }
    }
}
