//! What a CommonJS file exports and requires, read from its assignments.

use oxc_ast::ast::{
    AssignmentExpression, AssignmentOperator, BindingPattern, Expression, PropertyKey, Statement,
    VariableDeclarator,
};

use super::{Binding, Module};

impl<'a> Module<'a> {
    pub(in crate::syntax) fn assigned(&self) -> impl Iterator<Item = (Option<&'a str>, &Binding<'a>)> {
        self.assigned.iter().map(|(name, binding)| (*name, binding))
    }

    pub(crate) fn is_commonjs(&self) -> bool {
        let is_modern = |statement: &Statement<'_>| {
            statement.is_module_declaration() && !matches!(statement, Statement::TSExportAssignment(_))
        };
        !self.program.body.iter().any(is_modern) && !self.program.source_type.is_module()
    }

    pub(super) fn add_expression(&mut self, at: u32, statement: &'a Expression<'a>) {
        let merged = merged_into_exports(statement);
        self.assigned.extend(merged.map(|expression| (None, Binding::Expression { at, expression })));
        // As in `exports = module.exports = value`.
        let (mut chain, mut value) = (Vec::new(), statement);
        while let Expression::AssignmentExpression(assignment) = value {
            chain.push(assignment);
            value = &assignment.right;
        }
        chain.into_iter().rev().for_each(|assignment| self.add_assignment(at, assignment, value));
    }

    fn add_assignment(
        &mut self,
        at: u32,
        assignment: &'a AssignmentExpression<'a>,
        value: &'a Expression<'a>,
    ) {
        let target = assignment
            .left
            .as_member_expression()
            .filter(|_| assignment.operator == AssignmentOperator::Assign);
        let Some((target, name)) = target.and_then(|target| Some((target, target.static_property_name()?)))
        else {
            return;
        };
        if target.is_specific_member_access("module", "exports") {
            self.assign(None, at, value);
        } else if is_exports(target.object()) {
            self.assign(Some(name), at, value);
        }
    }

    pub(super) fn assign(&mut self, name: Option<&'a str>, at: u32, expression: &'a Expression<'a>) {
        if name.is_none() {
            self.assigned.clear();
        }
        self.assigned.push((name, Binding::Expression { at, expression }));
    }

    pub(super) fn add_required(&mut self, at: u32, declarator: &'a VariableDeclarator<'a>) {
        let (BindingPattern::ObjectPattern(pattern), Some(from)) =
            (&declarator.id, declarator.init.as_ref().and_then(required))
        else {
            return;
        };
        for property in &pattern.properties {
            if let (PropertyKey::StaticIdentifier(key), BindingPattern::BindingIdentifier(id)) =
                (&property.key, &property.value)
            {
                self.values.insert(id.name.as_str(), Binding::Required { at, from, name: key.name.as_str() });
            }
        }
    }
}

/// What a `require("...")` asks for.
pub(in crate::syntax) fn required<'a>(expression: &'a Expression<'a>) -> Option<&'a str> {
    let Expression::CallExpression(call) = expression else { return None };
    Some(call.common_js_require()?.value.as_str())
}

fn is_exports(expression: &Expression<'_>) -> bool {
    expression.is_specific_id("exports") || expression.is_specific_member_access("module", "exports")
}

/// The further arguments of an `Object.assign(module.exports, ...)`.
fn merged_into_exports<'a>(expression: &'a Expression<'a>) -> impl Iterator<Item = &'a Expression<'a>> {
    let arguments = match expression {
        Expression::CallExpression(call) if call.callee.is_specific_member_access("Object", "assign") => {
            &call.arguments[..]
        }
        _ => &[],
    };
    let mut arguments = arguments.iter().filter_map(|argument| argument.as_expression());
    arguments.next().is_some_and(is_exports).then_some(arguments).into_iter().flatten()
}
