//! Alias scopes and the type trees of type-based alias analysis.

use ahash::AHashMap;
use wavelift_components::{AccessTypeId, AliasScope, ScopeListId};

use super::IrModule;
use super::syntax::items;

/// Type trees are a few levels deep. The limit also ends a cycle.
const MAX_TYPE_DEPTH: usize = 32;

/// Reads the metadata that one function's memory operands name.
pub(in crate::mir) struct MetadataReader<'a> {
    source: &'a str,
    module: &'a IrModule,
    lists_by_node: AHashMap<u32, Option<ScopeListId>>,
    types_by_tag: AHashMap<u32, Option<AccessTypeId>>,
    types_by_node: AHashMap<u32, AccessTypeId>,
    pub(super) scope_lists: Vec<Vec<AliasScope>>,
    pub(super) type_parents: Vec<Option<AccessTypeId>>,
}

fn node_number(field: &str) -> Option<u32> {
    field.strip_prefix('!')?.parse().ok()
}

impl<'a> MetadataReader<'a> {
    pub(super) fn new(source: &'a str, module: &'a IrModule) -> Self {
        Self {
            source,
            module,
            lists_by_node: AHashMap::new(),
            types_by_tag: AHashMap::new(),
            types_by_node: AHashMap::new(),
            scope_lists: Vec::new(),
            type_parents: Vec::new(),
        }
    }

    fn fields(&self, node: u32) -> Option<impl Iterator<Item = &'a str> + use<'a>> {
        Some(items(&self.source[self.module.metadata.get(&node)?.range()]))
    }

    /// The list of scopes that a node holds. Each scope names its domain second.
    pub fn scope_list(&mut self, node: u32) -> Option<ScopeListId> {
        if let Some(&known) = self.lists_by_node.get(&node) {
            return known;
        }
        let read_scope = |field| {
            let scope = node_number(field)?;
            Some(AliasScope { domain: node_number(self.fields(scope)?.nth(1)?)?, scope })
        };
        let list = self.fields(node).and_then(|fields| fields.map(read_scope).collect::<Option<Vec<_>>>());
        let id = list.map(|mut list| {
            list.sort_unstable();
            self.scope_lists.push(list);
            ScopeListId(self.scope_lists.len() as u32 - 1)
        });
        self.lists_by_node.insert(node, id);
        id
    }

    /// The scalar type of an access tag, which is `!{base type, scalar type, offset}`.
    pub fn access_type(&mut self, tag: u32) -> Option<AccessTypeId> {
        if let Some(&known) = self.types_by_tag.get(&tag) {
            return known;
        }
        let id = self.fields(tag).and_then(|mut fields| {
            node_number(fields.next()?)?;
            self.scalar_type(node_number(fields.next()?)?, 0)
        });
        self.types_by_tag.insert(tag, id);
        id
    }

    /// A scalar type is `!{name, parent, 0}`, and a root `!{name}`.
    fn scalar_type(&mut self, node: u32, depth: usize) -> Option<AccessTypeId> {
        if let Some(&known) = self.types_by_node.get(&node) {
            return Some(known);
        }
        let parent = match self.fields(node)?.collect::<Vec<_>>()[..] {
            [name, ..] if !name.starts_with("!\"") || depth == MAX_TYPE_DEPTH => return None,
            [_] => None,
            [_, parent] | [_, parent, _] => Some(self.scalar_type(node_number(parent)?, depth + 1)?),
            _ => return None,
        };
        let id = AccessTypeId(self.type_parents.len() as u32);
        self.type_parents.push(parent);
        self.types_by_node.insert(node, id);
        Some(id)
    }
}
