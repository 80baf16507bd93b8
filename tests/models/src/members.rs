//! The sm component's view of a node, made known to the checker.

/// The members of `node` by rank, with their flags and lines shared. Each version of the protocol
/// has its own module `signals`.
macro_rules! shared_members {
    ($node:expr) => {{
        let node: &std::sync::Arc<crate::node::Node> = $node;
        let member = |rank| signals::Member::of(&node.seen_by(rank), rank);
        let members = Vec::from_iter((0..node.size()).map(|rank| member(rank).unwrap().unwrap()));
        for member in &members {
            crate::checker::share_atomic(&member.flag().entered);
            for word in &member.flag().words {
                crate::checker::share_payload(word.first(1).as_ptr());
            }
            for line in (0..signals::LINES).map(|index| member.line(index)) {
                crate::checker::share_atomic(&line.step);
                crate::checker::share_payload(line.payload.first(1).as_ptr());
            }
        }
        members
    }};
}
