//! Generates `protocol.h`, the shim's copy of the protocol.

use std::collections::HashSet;

use super::constants::constant_declarations;
use super::tasks::task_declarations;
use super::{Declaration, Experiments, MessageHeader, Wire, WireType, message_declarations};

pub fn cpp_header() -> String {
    let mut header = CppHeader::default();
    header.name_of(&MessageHeader::wire_type());
    header.name_of(&Experiments::wire_type());
    for declaration in message_declarations().iter().chain(&task_declarations()) {
        header.declare_sendable(declaration);
    }
    format!(
        "// Generated from src/shim/protocol. Change the definitions there.\n\
         #pragma once\n\n\
         #include \"wire.h\"\n\n\
         namespace protocol {{\n\n{}\n\n{}}} // namespace protocol\n",
        constant_declarations().join("\n"),
        header.text
    )
}

/// The declarations so far, each after those that it uses.
#[derive(Default)]
struct CppHeader {
    text: String,
    declared: HashSet<&'static str>,
}

impl CppHeader {
    /// Gives the type's name in C++, and declares it first if it is new.
    fn name_of(&mut self, described: &WireType) -> String {
        match described {
            WireType::U32 => "uint32_t".to_owned(),
            WireType::U64 => "uint64_t".to_owned(),
            WireType::I32 => "int32_t".to_owned(),
            WireType::F32 => "float".to_owned(),
            WireType::Bool => "bool".to_owned(),
            WireType::Text | WireType::Bytes => "std::string".to_owned(),
            WireType::Optional(item) => format!("std::optional<{}>", self.name_of(item)),
            WireType::Array(item, count) => format!("std::array<{}, {count}>", self.name_of(item)),
            WireType::List(item) => format!("std::vector<{}>", self.name_of(item)),
            WireType::Enumeration { name, variants } => {
                if self.declared.insert(name) {
                    let variants = variants.join(", ");
                    self.text += &format!("enum class {name} : uint32_t {{ {variants} }};\n\n");
                }
                name.to_string()
            }
            WireType::Record { name, fields } => {
                if !self.declared.contains(name) {
                    self.declare_struct(name, fields, String::new());
                }
                name.to_string()
            }
        }
    }

    fn declare_sendable(&mut self, declaration: &Declaration) {
        let WireType::Record { name, fields } = &declaration.fields else {
            unreachable!("every message and task is a record")
        };
        assert!(!self.declared.contains(name), "define {name} before the messages that contain it");
        let mut members = format!("    static constexpr uint32_t KIND = {};\n", declaration.kind);
        let reply = declaration.reply.as_ref().map(|reply| self.name_of(reply));
        members += &format!("    using Reply = {};\n", reply.as_deref().unwrap_or("void"));
        self.declare_struct(name, fields, members);
    }

    /// Each struct can show its fields to a visitor, which is how `wire.h` reads and writes it.
    fn declare_struct(
        &mut self,
        name: &'static str,
        fields: &[(&str, WireType)],
        mut members: String,
    ) {
        let mut visits = String::new();
        for (field, described) in fields {
            members += &format!("    {} {field};\n", self.name_of(described));
            visits += &format!(" visitor(self.{field});");
        }
        let parameters =
            if fields.is_empty() { "Self &, Visitor &" } else { "Self &self, Visitor &visitor" };
        self.declared.insert(name);
        self.text += &format!(
            "struct {name} {{\n{members}    template <typename Self, typename Visitor>\n    \
             INLINE static void visit({parameters}) {{{visits} }}\n}};\n\n"
        );
    }
}

/// A value that can be written as a C++ constant.
pub(super) trait CppConstant {
    fn declare(&self, name: &str) -> String;
}

impl<T: Wire + Into<i128> + Copy> CppConstant for T {
    fn declare(&self, name: &str) -> String {
        let number: i128 = (*self).into();
        format!("constexpr {} {name} = {number};", CppHeader::default().name_of(&T::wire_type()))
    }
}

impl CppConstant for &str {
    fn declare(&self, name: &str) -> String {
        format!("constexpr char {name}[] = {self:?};")
    }
}
