//! Waves up and down a tree, back to back.

macro_rules! protocol {
    () => {
        "tree"
    };
}

macro_rules! models {
    () => {
        use oxshmem_framework::{SHORT_BYTES, Span, SpanMut};

        use self::tree::Tree;
        use crate::checker::{self, explore};
        use crate::copies::Watched;
        use crate::node::Node;

        pub fn a_parent_and_a_child() {
            explore(2, 3, |_| waves(&[0], &[8, SHORT_BYTES, 0]));
        }

        pub fn a_parent_and_two_children() {
            explore(3, 1, |_| waves(&[0, 0], &[8, SHORT_BYTES]));
        }

        pub fn a_chain_of_three() {
            explore(3, 1, |_| waves(&[0, 1], &[8, SHORT_BYTES]));
        }

        /// A sum of each of `lens` bytes, which is a barrier too. `parents` starts with member 1's.
        fn waves(parents: &'static [usize], lens: &'static [usize]) -> impl Fn(usize) {
            let pes = parents.len() + 1;
            let members = shared_members!(&Node::checked(pes, 1));
            // Two for each member, used in turn, as a program has to with one barrier a round.
            let data = vec![[0; 2]; pes];
            let all_data = data.as_flattened().iter();
            all_data.for_each(|byte| checker::share_payload(byte));
            move |own| {
                let parent = |rank: usize| Some(parents[rank.checked_sub(1)?]);
                let children = members.iter().filter(|it| parent(it.rank) == Some(own));
                let tree = Tree::new(
                    members[own].clone(),
                    parent(own).map(|rank| members[rank].clone()),
                    children.cloned().collect(),
                );
                for (nth, &len) in lens.iter().enumerate() {
                    let given = |rank: usize| (nth as u8 + 1) << (2 * rank);
                    let data = |rank: usize| &raw const data[rank][nth % 2];
                    let mut value = vec![given(own); len];
                    checker::write(data(own), given(own));
                    tree.wave(value.as_mut_slice().into(), add).unwrap();
                    assert_eq!(value, vec![(0..pes).map(given).sum(); len], "wrong payload");
                    for rank in 0..pes {
                        assert_eq!(checker::read(data(rank)), given(rank), "wrong payload");
                    }
                }
            }
        }

        fn add(value: SpanMut<'_>, other: Span<'_>) {
            let mut sums = vec![0; other.len()];
            SpanMut::from(&mut sums[..]).watched_copy_from(other);
            let pairs = sums.iter_mut().zip(value.read_only().to_vec());
            pairs.for_each(|(sum, own)| *sum += own);
            value.copy_from(sums[..].into());
        }
    };
}

holds!(
    a_parent_and_a_child,
    a_parent_and_two_children,
    a_chain_of_three
);
include!(concat!(env!("OUT_DIR"), "/tree.rs"));
