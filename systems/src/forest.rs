//! A forest that grows at its leaves, and finds ancestors in logarithmic time (Myers's jump pointers).

#[derive(Clone, Copy)]
struct Link {
    /// A root is its own parent.
    parent: u32,
    jump: u32,
    depth: u32,
}

/// Nodes are numbered as they are added, so an ancestor has a lower number.
#[derive(Default)]
pub(crate) struct Forest(Vec<Link>);

impl Forest {
    pub fn add(&mut self, parent: Option<u32>) -> u32 {
        let node = self.0.len() as u32;
        self.0.push(parent.map_or(Link { parent: node, jump: node, depth: 0 }, |parent| {
            let near = self.link(parent);
            let middle = self.link(near.jump);
            let is_balanced = near.depth - middle.depth == middle.depth - self.link(middle.jump).depth;
            Link { parent, jump: if is_balanced { middle.jump } else { parent }, depth: near.depth + 1 }
        }));
        node
    }

    #[inline]
    fn link(&self, node: u32) -> Link {
        self.0[node as usize]
    }

    #[inline]
    pub fn parent(&self, node: u32) -> Option<u32> {
        Some(self.link(node).parent).filter(|&parent| parent != node)
    }

    /// Climbs from `node` for as long as `holds` does, which must not hold again above where it fails.
    #[inline]
    pub fn highest(&self, mut node: u32, holds: impl Fn(u32) -> bool) -> u32 {
        while let Some(parent) = self.parent(node).filter(|&parent| holds(parent)) {
            let jump = self.link(node).jump;
            node = if holds(jump) { jump } else { parent };
        }
        node
    }

    /// The first of `node` and its ancestors for which `holds` does, as it must for all further up.
    #[inline]
    pub fn nearest(&self, node: u32, holds: impl Fn(u32) -> bool) -> Option<u32> {
        if holds(node) { Some(node) } else { self.parent(self.highest(node, |above| !holds(above))) }
    }

    /// Whether `ancestor` is `node` or lies above it.
    #[inline]
    pub fn is_ancestor(&self, ancestor: u32, node: u32) -> bool {
        self.nearest(node, |above| above <= ancestor) == Some(ancestor)
    }

    pub fn nearest_common(&self, one: u32, other: u32) -> Option<u32> {
        self.nearest(one.min(other), |above| self.is_ancestor(above, one.max(other)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jumps_find_what_walking_does() {
        let mut forest = Forest::default();
        for node in 0..200u32 {
            forest.add((node % 67 != 0).then(|| node.saturating_sub(1 + node * node % 5 / 3 * (node % 7))));
        }
        let path = |node| std::iter::successors(Some(node), |&node| forest.parent(node));
        for (one, other) in (0..200).flat_map(|one| (0..200).map(move |other| (one, other))) {
            assert_eq!(forest.is_ancestor(one, other), path(other).any(|above| above == one));
            let common = path(one).find(|&above| path(other).any(|also| also == above));
            assert_eq!(forest.nearest_common(one, other), common);
        }
    }
}
