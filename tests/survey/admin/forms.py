from tests.pages import get_hidden_fields

ADD_URL = "/admin/survey/study/add/"


def get_form_data(response):
    """The data that the browser would send for an untouched admin form."""
    forms = [response.context["adminform"].form]
    for inline in response.context["inline_admin_formsets"]:
        forms += [inline.formset.management_form, *inline.formset]
    data = {"version": get_hidden_fields(response).get("version", "")}
    for field in (field for form in forms for field in form):
        if (value := field.value()) is not None:
            value = value.replace("\n", "\r\n") if isinstance(value, str) else value
            data[field.html_name] = value
            if field.field.show_hidden_initial:
                data[field.html_initial_name] = value
    return data


IDENTITY = {
    "researcher_name": "A test researcher",
    "institution": "A test institute",
    "purpose": "To test the software.",
    "contact": "researcher@example.org",
}
