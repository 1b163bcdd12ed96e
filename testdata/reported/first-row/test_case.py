import pytest
from django.contrib.auth.models import Group


@pytest.mark.django_db
def test_the_first_group_is_the_default():
    Group.objects.create(name="admins")
    Group.objects.create(name="guests")
    assert Group.objects.all()[0].name == "admins"
