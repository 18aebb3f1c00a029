//! The sizes of a program's host variables, from its symbols and its debugging data.

use gimli::{AttributeValue, EndianSlice, LittleEndian, Operation, UnitOffset, UnitRef};
use object::{Object, ObjectSymbol, SymbolKind};

pub(super) type Section<'a> = EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Section<'a>>;

/// The student's build wrote this data, so its types may refer to each other without end.
const MAX_TYPE_DEPTH: u32 = 16;

/// How much of a global or static variable lies at and after this address.
pub(super) fn room_in_static(file: &object::File, address: u64) -> Option<u64> {
    let variables = file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Data);
    variables.filter_map(|symbol| room(address.checked_sub(symbol.address())?, symbol.size())).max()
}

fn room(offset: u64, size: u64) -> Option<u64> {
    size.checked_sub(offset).filter(|&room| room > 0)
}

/// The same for a local variable of this function. Variables of different scopes can share a place,
/// so only those whose scopes hold `code` count, and of those the largest.
pub(super) fn room_in_frame(
    unit: UnitRef<Section>,
    function: UnitOffset,
    code: u64,
    below_base: u64,
) -> Option<u64> {
    let mut entries = unit.entries_at_offset(function).ok()?;
    let function = entries.next_dfs().ok()??;
    let (top, base) = (function.depth(), only_operation(unit, function, gimli::DW_AT_frame_base)?);
    matches!(base, Operation::CallFrameCFA).then_some(())?;
    let (mut largest, mut skipped_depth) = (None, None);
    while let Some(entry) = entries.next_dfs().ok()?.filter(|entry| entry.depth() > top) {
        if skipped_depth.is_some_and(|depth| entry.depth() > depth) {
            continue;
        }
        let is_variable = entry.tag() == gimli::DW_TAG_variable;
        skipped_depth = (!is_variable && !covers(unit, entry, code)).then(|| entry.depth());
        if is_variable
            && let Some(Operation::FrameOffset { offset }) =
                only_operation(unit, entry, gimli::DW_AT_location)
            && let Some(inside) =
                offset.unsigned_abs().checked_sub(below_base).filter(|_| offset < 0)
        {
            largest = largest.max(size_of(unit, entry, 0).and_then(|size| room(inside, size)));
        }
    }
    largest
}

fn covers<'a>(unit: UnitRef<Section<'a>>, entry: &Entry<'a>, code: u64) -> bool {
    let Ok(mut ranges) = unit.die_ranges(entry) else { return false };
    std::iter::from_fn(|| ranges.next().ok()?).any(|range| (range.begin..range.end).contains(&code))
}

fn only_operation<'a>(
    unit: UnitRef<Section<'a>>,
    entry: &Entry<'a>,
    name: gimli::DwAt,
) -> Option<Operation<Section<'a>>> {
    let mut operations = entry.attr_value(name)?.exprloc_value()?.operations(unit.encoding());
    let first = operations.next().ok()?;
    first.filter(|_| matches!(operations.next(), Ok(None)))
}

/// The size of a variable or a type, if it is a constant.
fn size_of(unit: UnitRef<Section>, entry: &Entry, depth: u32) -> Option<u64> {
    if let Some(size) = entry.attr_value(gimli::DW_AT_byte_size) {
        return size.udata_value();
    }
    let inner =
        [gimli::DW_AT_type, gimli::DW_AT_abstract_origin].map(|name| entry.attr_value(name));
    let AttributeValue::UnitRef(inner) = inner.into_iter().flatten().next()? else { return None };
    let inner = unit.entry(inner).ok().filter(|_| depth < MAX_TYPE_DEPTH)?;
    let mut size = size_of(unit, &inner, depth + 1)?;
    if entry.tag() == gimli::DW_TAG_array_type {
        let mut tree = unit.entries_tree(Some(entry.offset())).ok()?;
        let mut sides = tree.root().ok()?.children();
        while let Some(side) = sides.next().ok()? {
            let number = |name| side.entry().attr_value(name)?.udata_value();
            let last = || number(gimli::DW_AT_upper_bound)?.checked_add(1);
            size = size.checked_mul(number(gimli::DW_AT_count).or_else(last)?)?;
        }
    }
    Some(size)
}
