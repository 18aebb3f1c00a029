<?xml version="1.0" encoding="UTF-8"?>
{% set failures = tests|selectattr("outcome", "eq", "failure")|length -%}
{% set errors = tests|selectattr("outcome", "eq", "error")|length -%}
{% set skipped = tests|selectattr("outcome", "eq", "skipped")|length -%}
<testsuites name="cugrade" tests="{{ tests|length }}" skipped="{{ skipped }}" failures="{{ failures }}" errors="{{ errors }}">
    <testsuite name="{{ name }}" tests="{{ tests|length }}" skipped="{{ skipped }}" errors="{{ errors }}" failures="{{ failures }}">
        <properties>
{%- for key, value in properties %}
            <property name="{{ key }}" value="{{ value }}"/>
{%- endfor %}
        </properties>
{%- for test in tests %}
        <testcase name="{{ test.name }}" classname="{{ name }}">
{%- if test.points %}
            <properties>
                <property name="points" value="{{ test.points }}"/>
            </properties>
{%- endif %}
{%- if test.outcome %}
            <{{ test.outcome }} message="{{ test.message }}">{{ test.details }}</{{ test.outcome }}>
{%- endif %}
        </testcase>
{%- endfor %}
        <system-out>{{ output }}</system-out>
    </testsuite>
</testsuites>
