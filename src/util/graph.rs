//! Tarjan's strongly connected components.

use std::collections::HashMap;
use std::hash::Hash;

/// The components that `roots` lead to. Each comes after all those that it leads to.
pub fn components<N: Copy + Eq + Hash>(
    roots: impl IntoIterator<Item = N>,
    successors: impl Fn(N) -> Vec<N>,
) -> Vec<Vec<N>> {
    let mut search = Search { depths: HashMap::new(), open: Vec::new(), found: Vec::new() };
    roots.into_iter().for_each(|root| _ = search.visit(root, &successors));
    search.found
}

struct Search<N> {
    /// Each node's place in `open`, or `usize::MAX` once its component is complete.
    depths: HashMap<N, usize>,
    open: Vec<N>,
    found: Vec<Vec<N>>,
}

impl<N: Copy + Eq + Hash> Search<N> {
    /// Gives the lowest place in `open` that the node leads to.
    fn visit(&mut self, node: N, successors: &impl Fn(N) -> Vec<N>) -> usize {
        if let Some(&depth) = self.depths.get(&node) {
            return depth;
        }
        let depth = self.open.len();
        self.depths.insert(node, depth);
        self.open.push(node);
        let reached = successors(node).into_iter().map(|next| self.visit(next, successors));
        let lowest = reached.fold(depth, usize::min);
        if lowest == depth {
            let component = self.open.split_off(depth);
            self.depths.extend(component.iter().map(|&member| (member, usize::MAX)));
            self.found.push(component);
        }
        lowest
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_loop_is_one_component_and_comes_after_its_exits() {
        let edges: [&[usize]; 6] = [&[1], &[2, 4], &[3], &[1, 2], &[], &[4]];
        let found = super::components(0..6, |node| edges[node].to_vec());
        assert_eq!(found, [vec![4], vec![1, 2, 3], vec![0], vec![5]]);
    }
}
